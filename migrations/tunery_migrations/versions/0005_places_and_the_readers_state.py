"""A point's place where steps start again, trials that ran out of time, and the reader's typed state."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_RUNS_BEING_READ = """
    SELECT runs.study_id, runs.trial, runs.number, runs.reader_state, trials.step, trials.gave_step
    FROM runs JOIN trials ON trials.study_id = runs.study_id AND trials.number = runs.trial
    WHERE runs.state != 'ended'
"""


def upgrade() -> None:
    op.add_column("points", sa.Column("restart", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("points", sa.Column("position", sa.Double()))
    placed = sa.text("position IS NOT NULL")
    columns = ["study_id", "trial", "run", "metric", "restart", "position"]
    op.create_index("points_by_place", "points", columns, sqlite_where=placed, postgresql_where=placed)
    op.add_column("trials", sa.Column("timed_out", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.execute("ALTER TABLE runs RENAME COLUMN progress TO reader_state")
    op.execute("UPDATE runs SET reader_state = '{}' WHERE state = 'ended' AND reader_state != '{}'")
    connection = op.get_bind()
    for study, trial, number, stored, step, gave_step in connection.execute(sa.text(_RUNS_BEING_READ)).all():
        state = json.dumps(_typed(json.loads(stored), step if gave_step else None), ensure_ascii=False)
        connection.execute(
            sa.text(
                "UPDATE runs SET reader_state = :state WHERE study_id = :study AND trial = :trial AND number = :run"
            ),
            {"state": state.encode(errors="replace").decode(), "study": study, "trial": trial, "run": number},
        )


def _typed(progress: dict[str, Any], step: float | None) -> dict[str, Any]:
    """The reader follows the steps itself, so it is told the latest."""
    text = {"printed": {"steps": {"latest": step}}, "pushed": {"steps": {"latest": step}}}
    files = {path: {**file, "text": text} for path, file in progress.get("files", {}).items()}
    return {
        "log": text,
        "files": {"files": files, "owners": progress.get("owners", {}), "trouble": progress.get("trouble", "")},
        **{key: progress[key] for key in ("marks", "held", "provisional") if key in progress},
    }
