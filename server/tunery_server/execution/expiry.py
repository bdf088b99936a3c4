"""Expires leases, deadlines, old request ids and unused uploads. Every manager does so, for every study."""

import time
from contextlib import suppress

from tunery.errors import NotFoundError
from tunery_server.store import directories, idempotency, installation, studies
from tunery_server.store.engine import database
from tunery_server.store.place import Place, postgresql_fact
from tunery_server.studies.repository import Repository

KEEP_SECONDS = 86400
PRUNE_INTERVAL = 600
PRUNE_BATCH = 2000


class Expiry:
    def __init__(self, repository: Repository, place: Place) -> None:
        self._repository = repository
        self._server_start = place.get("started")
        self._next_prune = 0.0

    def catch_up(self) -> None:
        """Lets leases lapse and `max_duration` end studies, even where no call comes."""
        with self._repository.database.read() as tx:
            due = studies.due(tx, database.now(tx))
        for study_id in due:
            with suppress(NotFoundError), self._repository.transaction(study_id):
                pass

    def notice_failover(self) -> None:
        """A PostgreSQL that has started anew may be a standby, which lacks the last commits, or a copy."""
        if self._server_start:
            with self._repository.database.read() as tx:
                started = postgresql_fact(tx, "started")
            if started and started != self._server_start:
                with self._repository.database.write() as tx:
                    installation.settle(self._repository.database, tx)
                self._server_start = started

    def prune(self) -> None:
        """Forgets old request ids and uploads that no study uses, a little at a time."""
        if time.monotonic() < self._next_prune:
            return
        with self._repository.database.read() as tx:
            cutoff = database.now(tx) - KEEP_SECONDS
            old = idempotency.older_than(tx, cutoff, PRUNE_BATCH)
            unused = directories.unused(tx, cutoff)
        if not old and not unused:
            self._next_prune = time.monotonic() + PRUNE_INTERVAL
            return
        with self._repository.database.write() as tx:
            idempotency.remove(tx, old)
            for digest in directories.unused(tx, cutoff)[:1]:
                directories.remove(tx, digest)
