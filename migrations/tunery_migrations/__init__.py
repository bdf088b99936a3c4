"""The database's format versions, as Alembic revisions numbered 0001, 0002, and so on.

A released revision is never edited. `make migration NAME=...` drafts the next one from the tables.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

if TYPE_CHECKING:
    from alembic.config import Config

HEAD = "0013"
"""The latest revision. It stands here so that a manager on a current database need not load Alembic."""

VERSION_TABLE = "tunery_version"


def configure(connection: sa.Connection, metadata: sa.MetaData | None = None) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "metadata": metadata})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade(connection: sa.Connection, revision: str = "head") -> None:
    """Runs inside the caller's transaction, so a migration that is cut off leaves no trace."""
    from alembic import command

    command.upgrade(configure(connection), revision)
