"""Studies and trials are copied to a tracker, and link to their runs there."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    for table in "studies", "trials":
        op.add_column(table, sa.Column("tracker_url", sa.Text(), nullable=False, server_default=""))
    op.add_column("trials", sa.Column("tracked_run", sa.Integer(), nullable=False, server_default="0"))
    op.create_table(
        "tracked_studies",
        sa.Column("study_id", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("tracker", sa.Text(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("trial_version", sa.BigInteger(), nullable=False),
        sa.Column("trial_number", sa.Integer(), nullable=False),
        sa.Column("expire_time", sa.Double(), nullable=False),
    )
