"""A trial's curve and its time carry on over the runs that resume it."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("trials", sa.Column("resumption", sa.Text(), nullable=False, server_default="{}"))
    op.add_column("trials", sa.Column("curve_run", sa.Integer()))
    op.add_column("trials", sa.Column("resumed_seconds", sa.Double(), nullable=False, server_default="0"))
