"""`GET /metrics`, for Prometheus. No label holds anything that a caller chose."""

import hashlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from starlette.requests import Request
from starlette.responses import Response

from tunery.errors import TuneryError, UnavailableError
from tunery.v1.manager_pb2 import ListWorkersRequest
from tunery.v1.resources_pb2 import Worker
from tunery_server.api.call_metrics import BOUNDS, MethodMetrics
from tunery_server.api.dispatch import Dispatcher
from tunery_server.api.http import authentication
from tunery_server.execution.threads import in_thread
from tunery_server.store import counts
from tunery_server.store.engine.database import Database
from tunery_server.store.engine.outages import Fault, OutageError

PATIENCE = 5.0
"""Longer than the monitor takes to notice a silence, and shorter than the 10 s that Prometheus waits."""

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ALL_WORKERS = ListWorkersRequest(page_size=1000)
_HEALTHS = ("healthy", "degraded", "unreachable", "backed off", "failing", "unknown")


class _Scrape:
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


class Exporter:
    """It answers within `PATIENCE`, whatever the database does."""

    def __init__(self, dispatcher: Dispatcher, database: Database) -> None:
        self._dispatcher = dispatcher
        self._database = database
        self._scrapers: set[bytes] = set()
        """The digests of the tokens that were good when they were last looked up."""

    def scrape(self, request: Request) -> Response:
        """Open to whoever may list the workers."""
        stored, is_up = self._read_in_time(request)
        return Response(_exposition(self._dispatcher, self._database, stored, is_up), media_type=_CONTENT_TYPE)

    def _read_in_time(self, request: Request) -> tuple[list[Metric], bool]:
        """With whether the database works. A named token cannot be looked up while it is away."""
        header = request.headers.get("authorization", "")
        digest, is_allowed = hashlib.sha256(header.encode()).digest(), threading.Event()

        def read() -> list[Metric]:
            caller = authentication.authenticate(request, self._dispatcher.access)
            self._dispatcher.access.authorize(caller, "ListWorkers", _ALL_WORKERS)
            if header.lower().startswith("bearer"):
                self._scrapers.add(digest)
            is_allowed.set()
            if self._database.fault is Fault.UNAVAILABLE:
                return []
            listed = self._dispatcher.call("ListWorkers", _ALL_WORKERS, caller, lambda: True)
            with self._database.read() as tx:
                return [*_workers(listed.workers), *_stored(counts.read(tx))]

        try:
            stored = in_thread(read).result(PATIENCE)
        except (OutageError, TimeoutError) as error:
            if not (is_allowed.is_set() or digest in self._scrapers):
                raise UnavailableError("the token cannot be looked up, since the database does not answer") from None
            # What is slow may be a worker's first poll.
            return [], isinstance(error, TimeoutError) and self._database.fault in (None, Fault.FULL)
        except TuneryError:
            self._scrapers.discard(digest)
            raise
        return stored, bool(stored) and self._database.fault in (None, Fault.FULL)


def _exposition(dispatcher: Dispatcher, database: Database, stored: list[Metric], is_up: bool) -> bytes:
    errors = CounterMetricFamily("tunery_database_errors", "Failed transactions.", labels=["kind"])
    for kind, count in database.outages.counts.items():
        errors.add_metric([kind], count)
    up = GaugeMetricFamily("tunery_database_up", "Whether the database answers, and is not read-only.", is_up)
    full = GaugeMetricFamily("tunery_database_full", "Whether its disk is full.", database.fault is Fault.FULL)
    wrong = CounterMetricFamily("tunery_wrong_tokens", "Calls refused for their token.", dispatcher.access.wrong_tokens)
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Scrape([*_calls(dispatcher.call_metrics.read()), wrong, *stored, errors, up, full]))
    return generate_latest(registry)


def _calls(methods: Mapping[str, MethodMetrics]) -> Iterator[Metric]:
    calls = CounterMetricFamily("tunery_calls", "Calls that have ended.", labels=["method", "code"])
    times = HistogramMetricFamily("tunery_call_seconds", "The time of calls with one reply.", labels=["method"])
    for method, metrics in sorted(methods.items()):
        for code, count in metrics.codes.items():
            calls.add_metric([method, code], count)
        if any(metrics.buckets):
            buckets = zip([*map(str, BOUNDS), "+Inf"], accumulate(metrics.buckets), strict=True)
            times.add_metric([method], list(buckets), metrics.seconds)
    yield from (calls, times)
    yield GaugeMetricFamily("tunery_open_streams", "Open streams.", sum(each.open_streams for each in methods.values()))


def _stored(counted: counts.Counts) -> Iterator[Metric]:
    yield _gauge("tunery_studies", "Studies in the database.", "state", counted.studies)
    yield _gauge("tunery_trials", "Trials in the database.", "state", counted.trials)
    yield GaugeMetricFamily("tunery_undriven_studies", "Studies that wait for a manager.", counted.undriven)
    yield GaugeMetricFamily("tunery_database_bytes", "The database's size.", counted.size)


def _workers(workers: Sequence[Worker]) -> Iterator[Metric]:
    limited = {each.name: each.slots for each in workers if each.HasField("slots")}
    yield _gauge("tunery_worker_slots", "Slots, where they are limited.", "worker", limited)
    yield _gauge("tunery_worker_slots_used", "Slots in use.", "worker", {each.name: each.used for each in workers})
    yield _gauge("tunery_worker_gpus", "Known GPUs.", "worker", {each.name: each.gpus for each in workers})
    yield _gauge("tunery_worker_gpus_used", "GPUs in use.", "worker", {each.name: each.gpus_used for each in workers})
    healths = GaugeMetricFamily("tunery_worker_health", "1 for the present health.", labels=["worker", "health"])
    for each in workers:
        for health in dict.fromkeys((*_HEALTHS, each.health)):
            healths.add_metric([each.name, health], each.health == health)
    yield healths


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
