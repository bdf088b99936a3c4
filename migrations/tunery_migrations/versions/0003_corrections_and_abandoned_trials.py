"""Corrections, notes and abandoned trials."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("studies", sa.Column("abandoned", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("studies", sa.Column("corrections", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("studies", sa.Column("streak_start", sa.Double(), nullable=False, server_default="0"))
    op.add_column("trials", sa.Column("abandoned", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("trials", sa.Column("note", sa.Text(), nullable=False, server_default=""))
    op.add_column("trials", sa.Column("suggested", sa.Text(), nullable=False, server_default="{}"))
    op.add_column("earlier_results", sa.Column("source_uid", sa.Text(), nullable=False, server_default=""))
