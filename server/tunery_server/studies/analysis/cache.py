"""Keeps what was fitted to a study until its results change."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from tunery_server.store.records import StudyRecord
from tunery_server.studies.analysis.sample import Sample, read_sample
from tunery_server.studies.repository import Repository

CACHED = 256

T = TypeVar("T")


@dataclass
class _Entry(Generic[T]):
    lock: threading.Lock = field(default_factory=threading.Lock)
    version: int = -1
    basis: int | None = None
    value: T = field(init=False)


class FitCache(Generic[T]):
    """Thread-safe. Callers who ask the same thing share one fit."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._lock = threading.Lock()
        self._entries: OrderedDict[tuple[int, str, str], _Entry[T]] = OrderedDict()

    def get(self, study: StudyRecord, fit: Callable[[Sample], T], variant: str = "") -> T:
        """No older than `study`."""
        key = study.id, study.uid, variant
        with self._lock:
            entry = self._entries.setdefault(key, _Entry())
            self._entries.move_to_end(key)
            if len(self._entries) > CACHED:
                self._entries.popitem(last=False)
        with entry.lock:
            if entry.version < study.version:
                with self._repository.database.read() as tx:
                    sample = read_sample(self._repository, tx, self._repository.find(tx, study.id)[0])
                if sample.basis != entry.basis:
                    entry.value, entry.basis = fit(sample), sample.basis
                entry.version = sample.study.version
            return entry.value
