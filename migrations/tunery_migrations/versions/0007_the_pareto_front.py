"""The Pareto front moves from a study's row to a table of its own."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_LOSSES = [f"loss_{index}" for index in range(16)]


def upgrade() -> None:
    front = op.create_table(
        "pareto_front",
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("trial", sa.Integer(), nullable=False),
        sa.Column("provisional", sa.Boolean(), nullable=False),
        *(sa.Column(name, sa.Double(), nullable=False) for name in _LOSSES),
        sa.PrimaryKeyConstraint("study_id", "loss_0", "trial"),
        sqlite_with_rowid=False,
    )
    op.create_index("pareto_front_by_trial", "pareto_front", ["study_id", "trial"], unique=True)
    op.add_column("studies", sa.Column("best_trial", sa.Integer(), nullable=False, server_default="0"))
    connection = op.get_bind()
    for study_id, stored in connection.execute(sa.text("SELECT id, front FROM studies WHERE front != '[]'")).all():
        rows = [
            dict.fromkeys(_LOSSES, 0.0)
            | dict(zip(_LOSSES, losses, strict=False))
            | {"study_id": study_id, "trial": number, "provisional": provisional}
            for provisional, losses, number in json.loads(stored)
        ]
        connection.execute(sa.insert(front), rows)
        connection.execute(
            sa.text("UPDATE studies SET best_trial = :best WHERE id = :study"),
            {"best": rows[0]["trial"], "study": study_id},
        )
    is_sqlite = connection.dialect.name == "sqlite"
    last_id = is_sqlite and connection.scalar(sa.text("SELECT seq FROM sqlite_sequence WHERE name = 'studies'"))
    # SQLite before 3.35 cannot drop a column, so there the table is copied. No id may be given out again.
    with op.batch_alter_table("studies", table_kwargs={"sqlite_autoincrement": True}) as studies:
        studies.drop_column("front")
    if last_id:
        op.execute("DELETE FROM sqlite_sequence WHERE name = 'studies'")
        op.execute(f"INSERT INTO sqlite_sequence VALUES ('studies', {int(last_id)})")
