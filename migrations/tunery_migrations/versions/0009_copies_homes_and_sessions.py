"""A database knows where it is, and what it holds of another's. Managers' homes and ended sessions are stored."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("installation", sa.Column("place", sa.Text(), nullable=False, server_default="{}"))
    op.add_column("installation", sa.Column("original_scope", sa.Text(), nullable=False, server_default=""))
    op.add_column("studies", sa.Column("original_scope", sa.Text(), nullable=False, server_default=""))
    op.add_column("studies", sa.Column("timeline", sa.Text(), nullable=False, server_default=""))
    op.add_column("studies", sa.Column("shared_trials", sa.Integer()))
    op.add_column("trials", sa.Column("timeline", sa.Text(), nullable=False, server_default=""))
    op.create_table(
        "homes",
        sa.Column("pid_space", sa.Text(), nullable=False),
        sa.Column("pid", sa.Integer(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("start_time", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("pid_space", "pid"),
    )
    op.create_table(
        "ended_sessions",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("expire_time", sa.Double(), nullable=False),
    )
