"""Drafts the next Alembic revision from what the tables have and the revisions lack."""

import sys

import sqlalchemy as sa
from alembic import command
from alembic.script import ScriptDirectory

import tunery_migrations
from tunery_server.store.tables import metadata

with sa.create_engine("sqlite://").begin() as connection:
    tunery_migrations.upgrade(connection)
    config = tunery_migrations.configure(connection, metadata)
    number = f"{int(ScriptDirectory.from_config(config).get_current_head() or 0) + 1:04}"
    command.revision(config, message=sys.argv[1], autogenerate=True, rev_id=number)
print(f"Read it, and set tunery_migrations.HEAD to {number}.")
