"""Checks, once a job has ended, whether the data that all trials share has changed while it ran."""

import time
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from tunery.v1.spec_pb2 import RunSpec
from tunery_server.execution.snapshots import shared_data
from tunery_server.execution.snapshots.shared_data import Change
from tunery_server.execution.threads import in_thread
from tunery_workers.local.working_folder import read_layout

QUICK_SECONDS = 0.1
"""A search that takes longer goes on beside the reconciler."""


class DataWatch:
    _rewritten: ClassVar[dict[Path, str]] = {}
    """By study's folder, the file last found so. A short search looks there first."""

    def __init__(
        self, run: RunSpec, trial: int, snapshot: Callable[[], Path | None], private: Collection[Path]
    ) -> None:
        self._is_first = trial == 1
        self._root = Path(run.snapshot.data_folder)
        self._exempt = {*private, *(self._root / path for path in run.shared)}
        self._snapshot = snapshot
        self._search: Future[Change | None] | None = None

    @cached_property
    def _links(self) -> list[str]:
        return read_layout(str(self._snapshot()))[2]

    @property
    def is_done(self) -> bool:
        """At once where nothing is linked, as in most small projects."""
        return self._search.done() if self._search else not self._links

    def start(self, started: float | None, unused: Collection[str]) -> None:
        """It waits for a search that is quick. Safe to repeat."""

        def search() -> Change | None:
            if started is None:
                return None
            # The job's test link, which it has followed, is among them where the file system does not tell.
            skipped = unused if all(link.startswith("./") for link in unused) else ()
            links = [link for link in self._links if f"./{link}" not in skipped]
            before = self._rewritten.get(self._root, "")
            links[:0] = [before] if any(before.startswith(f"{link}/") for link in links) else []
            seconds = shared_data.search_seconds(time.time() - started, is_first=self._is_first)
            change = shared_data.find_change(self._root, links, started, seconds, self._exempt)
            if change and change.is_rewritten:
                self._rewritten[self._root] = change.path
            return change

        if self._search is None:
            self._search = in_thread(search)
            wait([self._search], QUICK_SECONDS)

    def change(self) -> Change | None:
        """Once it `is_done`. A search that failed raises its error, and can be started again."""
        search = self._search
        if search and search.exception():
            self._search = None
        return search.result() if search else None
