"""Trials and runs record what they ran. Stored studies get `run.in_place`, which is how they have been running."""

import sqlalchemy as sa
from alembic import op
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

revision = "0008"
down_revision = "0007"

# In protobuf's wire format, a field that is appended to a message is merged into it.
_IN_PLACE = b"\xb8\x01\x01"
_RUN_FIELD = 7
_RUN_IN_PLACE = b"\x3a\x03" + _IN_PLACE


def upgrade() -> None:
    op.add_column("trials", sa.Column("code", sa.Text(), nullable=False, server_default="{}"))
    for name in "hostname", "image", "environment":
        op.add_column("runs", sa.Column(name, sa.Text(), nullable=False, server_default=""))
    op.add_column("runs", sa.Column("large_folders", sa.Text(), nullable=False, server_default="[]"))
    op.create_table(
        "environments",
        sa.Column("study_id", sa.Integer(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("digest", "interpreter", "version", "packages")),
        sa.PrimaryKeyConstraint("study_id", "digest"),
    )
    op.create_table(
        "fetch_folders",
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("study_id", "path"),
    )
    connection = op.get_bind()
    # Not `applied_specs`: a file that does not name the setting then leaves it as it is.
    for study_id, number, spec in connection.execute(sa.text("SELECT study_id, revision, spec FROM specs")).all():
        fields = UnknownFieldSet(Empty.FromString(bytes(spec)))
        if any(fields[index].field_number == _RUN_FIELD for index in range(len(fields))):
            connection.execute(
                sa.text("UPDATE specs SET spec = :spec WHERE study_id = :study AND revision = :number"),
                {"spec": bytes(spec) + _RUN_IN_PLACE, "study": study_id, "number": number},
            )
    launched = sa.text("SELECT study_id, number, run_spec FROM trials WHERE run_spec IS NOT NULL")
    for study_id, number, spec in connection.execute(launched).all():
        connection.execute(
            sa.text("UPDATE trials SET run_spec = :spec WHERE study_id = :study AND number = :number"),
            {"spec": bytes(spec) + _IN_PLACE, "study": study_id, "number": number},
        )
