"""Writes runs to an MLflow tracker. It looks at what is there first, so that nothing is written twice."""

import functools
import math
import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.entities import Run as MlflowRun

from tunery_server.tracking.messages import Point, Run, RunName

KEY, EDITION, PARENT = "tunery.key", "tunery.edition", "mlflow.parentRunId"
CACHED_RUNS = 512
MAX_NAME, MAX_TEXT = 250, 5000


class TrackedRun:
    """A run, and what it is known to hold."""

    def __init__(self, client: MlflowClient, run: MlflowRun) -> None:
        self._client = client
        self.id: str = run.info.run_id
        self.experiment: str = run.info.experiment_id
        self.parameters: dict[str, str] = dict(run.data.params)
        self.tags: dict[str, str] = dict(run.data.tags)
        self._results: dict[str, float] = dict(run.data.metrics)
        self._status: str = run.info.status
        self._points: dict[str, Counter[tuple[int, str]] | None] = dict.fromkeys(run.data.metrics)
        """None for a metric whose history is still to be read."""

    def write(
        self, *, parameters: Mapping[str, str] = {}, tags: Mapping[str, str] = {}, metrics: Iterable[Metric] = ()
    ) -> None:
        """Leaves out what the run has. An empty tag is none."""
        new_parameters = {name: value for name, value in _valid(parameters).items() if name not in self.parameters}
        new_tags = {name: value for name, value in _valid(tags).items() if value != self.tags.get(name, "")}
        new_metrics = self._lacking(metrics)
        if new_parameters or new_tags or new_metrics:
            params = [Param(*each) for each in new_parameters.items()]
            self._client.log_batch(self.id, new_metrics, params, [RunTag(*each) for each in new_tags.items()])
        self.parameters |= new_parameters
        self.tags |= new_tags
        for metric in new_metrics:
            self._history(metric.key)[_identity(metric)] += 1

    def set_results(self, results: Mapping[str, Point]) -> None:
        given = [
            Metric(valid_name(name), value, milliseconds(time), step) for name, (step, value, time) in results.items()
        ]
        if changed := [each for each in given if _text(each.value) != _text(self._results.get(each.key, math.nan))]:
            self._client.log_batch(self.id, changed)
            self._results |= {each.key: each.value for each in changed}

    def set_status(self, status: str, end_time: float | None) -> None:
        if status == self._status:
            return
        if end_time is None:
            self._client.update_run(self.id, status)
        else:
            self._client.set_terminated(self.id, status, milliseconds(end_time))
        self._status = status

    def _lacking(self, metrics: Iterable[Metric]) -> list[Metric]:
        """A program may log one value at one step several times, and the run gets it as often."""
        seen, lacking = Counter[tuple[str, tuple[int, str]]](), []
        for metric in metrics:
            seen[key := (metric.key, _identity(metric))] += 1
            if seen[key] > self._history(metric.key)[_identity(metric)]:
                lacking.append(metric)
        return lacking

    def _history(self, name: str) -> Counter[tuple[int, str]]:
        if (known := self._points.setdefault(name, Counter())) is None:
            known = self._points[name] = Counter(map(_identity, self._client.get_metric_history(self.id, name)))
        return known


class Tracker:
    def __init__(self, uri: str) -> None:
        self._uri = uri
        self._runs: dict[str, TrackedRun] = {}
        """By key, the least recently used first."""
        self._experiment = functools.cache(self._find_or_create_experiment)

    @functools.cached_property
    def client(self) -> MlflowClient:
        return MlflowClient(self._uri)

    def forget(self) -> None:
        self._runs.clear()
        self._experiment.cache_clear()

    def run(self, name: RunName) -> TrackedRun:
        run = self._runs.pop(name.key, None)
        if run is None or run.tags.get(EDITION, "") != name.edition:
            run = self._find_or_create(name)
        self._runs[name.key] = run
        if len(self._runs) > CACHED_RUNS:
            del self._runs[next(iter(self._runs))]
        return run

    def put(self, wanted: Run) -> str:
        """Returns the run's page."""
        run, metrics = self.run(wanted.name), []
        for name, points in wanted.metrics.items():
            time = 0
            for point in points:
                # Of several values at one whole step, MLflow takes the one with the latest time.
                time = max(time + 1, milliseconds(point.time))
                metrics.append(Metric(valid_name(name), point.value, time, point.step))
        run.write(parameters=wanted.parameters, tags=wanted.tags, metrics=metrics)
        run.set_results(wanted.results)
        run.set_status(wanted.status, wanted.end_time)
        has_pages = self._uri.startswith(("http://", "https://"))
        return f"{self._uri}/#/experiments/{run.experiment}/runs/{run.id}" if has_pages else f"runs:/{run.id}"

    def _find_or_create(self, name: RunName) -> TrackedRun:
        experiment = self._experiment(name.experiment)
        found = self._search(experiment, name.key)
        # There are two if a request that had timed out was carried out after all. That one is empty.
        current = (run for run in found if run.data.tags.get(EDITION, "") == name.edition)
        kept = max(current, key=lambda run: len(run.data.tags), default=None)
        for run in found:
            if run is not kept:
                self._delete(experiment, run)
        if kept:
            return TrackedRun(self.client, kept)
        tags = {KEY: name.key, EDITION: name.edition, PARENT: self.run(name.parent).id if name.parent else ""}
        tags = {key: value for key, value in tags.items() if value}
        made = self.client.create_run(experiment, milliseconds(name.start_time), tags, name.title[:MAX_NAME])
        return TrackedRun(self.client, made)

    def _search(self, experiment: str, key: str) -> Sequence[MlflowRun]:
        return self.client.search_runs([experiment], f"tags.`{KEY}` = '{key}'")

    def _delete(self, experiment: str, run: MlflowRun) -> None:
        """With its children. MLflow keeps them, among its deleted runs."""
        for child in self.client.search_runs([experiment], f"tags.`{PARENT}` = '{run.info.run_id}'"):
            self._delete(experiment, child)
        self.client.delete_run(run.info.run_id)

    def _find_or_create_experiment(self, name: str) -> str:
        found = self.client.get_experiment_by_name(name)
        if found and found.lifecycle_stage != "active":
            raise LookupError(
                f"its experiment `{name}` has been deleted; restore it, or set the tracker's `experiment`"
            )
        return str(found.experiment_id if found else self.client.create_experiment(name))


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def valid_name(name: str) -> str:
    """MLflow takes few signs in a name, and only a name that is a plain relative path."""
    parts = re.sub(r"[^/\w.\- :]", "_", name[:MAX_NAME]).split("/")
    return "/".join(part if part.strip(".") and not part.startswith("..") else f"_{part}" for part in parts)[:MAX_NAME]


def _valid(values: Mapping[str, str]) -> dict[str, str]:
    return {valid_name(name): value[:MAX_TEXT] for name, value in values.items()}


def _identity(metric: Metric) -> tuple[int, str]:
    return metric.step, _text(metric.value)


def _text(value: float) -> str:
    """So that NaN equals itself. MLflow's databases store an infinity as the largest number."""
    return repr(math.copysign(sys.float_info.max, value) if math.isinf(value) else value + 0.0)
