"""Shares among a process's managers what a real manager works out once. Each test would do so again."""

import functools
import sys
from importlib import metadata

import sqlalchemy as sa

from tunery_server.search import registry as algorithms
from tunery_server.store.engine.database import Database
from tunery_workers import registry as workers


class _Statements(sa.util.LRUCache):
    """SQLAlchemy's key begins with the engine's own dialect, for which any of its class will do."""

    def get(self, key, default=None):
        return super().get((type(key[0]), *key[1:]), default)

    def __setitem__(self, key, compiled):
        super().__setitem__((type(key[0]), *key[1:]), compiled)


def share_compiled_statements():
    statements, initialise = _Statements(2000), Database.__init__

    @functools.wraps(initialise)
    def with_statements(self, *arguments, **options):
        initialise(self, *arguments, **options)
        self.engine.update_execution_options(compiled_cache=statements)

    Database.__init__ = with_statements


def share_entry_points():
    """A test that installs a plug-in changes `sys.path`, and gets a fresh search each time."""
    path, installed = list(sys.path), functools.cache(metadata.entry_points)

    def entry_points(group):
        return (installed if sys.path == path else metadata.entry_points)(group=group)

    algorithms.entry_points = workers.entry_points = entry_points
