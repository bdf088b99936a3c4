"""Metric files and evaluations."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("runs", sa.Column("stage", sa.Text(), nullable=False, server_default=""))
    op.add_column("runs", sa.Column("progress", sa.Text(), nullable=False, server_default="{}"))
    op.add_column("runs", sa.Column("training_start", sa.Double()))
