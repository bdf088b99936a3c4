"""Trials have seeds and costs, and may repeat others. A study with repeats pools each point's results."""

import sqlalchemy as sa
from alembic import op

from tunery.v1.spec_pb2 import StudySpec

revision = "0010"
down_revision = "0009"

_CLIENTS_RUNS = """
    UPDATE trials SET cost = end_time - start_time WHERE worker = '' AND end_time > start_time"""
_CLIENTS_OPEN_RUNS = """
    UPDATE trials SET cost_rate = 1, cost_time = start_time
    WHERE holder = 'client' AND state = 'running' AND start_time IS NOT NULL"""
_WORKERS_RUNS = """
    UPDATE trials SET cost = cost + :gpus * COALESCE((
        SELECT SUM(runs.end_time - COALESCE(runs.training_start, runs.start_time)) FROM runs
        WHERE runs.study_id = :study AND runs.trial = trials.number AND runs.revision = :revision
        AND runs.end_time > COALESCE(runs.training_start, runs.start_time)
    ), 0) WHERE study_id = :study"""
_REVISIONS_THAT_RAN = """
    SELECT study_id, revision, spec FROM specs
    WHERE EXISTS (SELECT 1 FROM runs WHERE runs.study_id = specs.study_id AND runs.revision = specs.revision)"""
_TOTALS = """
    UPDATE studies SET
    cost = COALESCE((
        SELECT SUM(trials.cost + trials.cost_rate * (studies.update_time - trials.cost_time))
        FROM trials WHERE trials.study_id = studies.id
    ), 0),
    cost_rate = COALESCE((SELECT SUM(trials.cost_rate) FROM trials WHERE trials.study_id = studies.id), 0)"""


def upgrade() -> None:
    for name in ("first_seed", "confirming", "target_trial", "cost_rate"):
        op.add_column("studies", sa.Column(name, sa.Integer(), nullable=False, server_default="0"))
    for name in ("noise", "ending"):
        op.add_column("studies", sa.Column(name, sa.Text(), nullable=False, server_default="{}"))
    op.add_column("studies", sa.Column("has_repeats", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("studies", sa.Column("cost", sa.Double(), nullable=False, server_default="0"))
    for name in ("seed", "seed_index", "cost_rate"):
        op.add_column("trials", sa.Column(name, sa.Integer(), nullable=False, server_default="0"))
    for name in ("cost", "cost_time", "earlier_cost"):
        op.add_column("trials", sa.Column(name, sa.Double(), nullable=False, server_default="0"))
    op.add_column("trials", sa.Column("repeat_of", sa.Integer()))
    op.add_column("trials", sa.Column("confirms", sa.Boolean(), nullable=False, server_default=sa.false()))
    is_repeat = sa.text("repeat_of IS NOT NULL")
    op.create_index(
        "trials_by_first", "trials", ["study_id", "repeat_of"], sqlite_where=is_repeat, postgresql_where=is_repeat
    )
    op.create_table(
        "pooled_results",
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("study_id", "first_trial", "trial", "tier")),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("is_repeated", "is_provisional")),
        sa.Column("loss", sa.Double(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("samples", "violation")),
        sa.PrimaryKeyConstraint("study_id", "first_trial"),
    )
    op.create_index("pooled_results_by_loss", "pooled_results", ["study_id", "is_repeated", "tier", "loss"])
    _give_seeds(op.get_bind())
    _give_costs(op.get_bind())


def _give_seeds(connection: sa.Connection) -> None:
    for study_id, uid in connection.execute(sa.text("SELECT id, uid FROM studies")).all():
        values = {"study": study_id, "seed": 1 + int.from_bytes(uid.encode()) % 999_983}
        connection.execute(sa.text("UPDATE studies SET first_seed = :seed WHERE id = :study"), values)
        connection.execute(sa.text("UPDATE trials SET seed = :seed WHERE study_id = :study"), values)


def _give_costs(connection: sa.Connection) -> None:
    connection.execute(sa.text(_CLIENTS_RUNS))
    connection.execute(sa.text(_CLIENTS_OPEN_RUNS))
    for study_id, number, spec in connection.execute(sa.text(_REVISIONS_THAT_RAN)).all():
        run = StudySpec.FromString(bytes(spec)).run
        roles = [
            each.count * (each if each.HasField("resources") else run).resources.gpu for each in run.replicas.values()
        ]
        gpus = (sum(roles) if roles else run.resources.gpu) or 1
        connection.execute(sa.text(_WORKERS_RUNS), {"study": study_id, "revision": number, "gpus": gpus})
    connection.execute(sa.text(_TOTALS))
