"""One trial, as its client holds it."""

import numbers
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC
from pathlib import Path
from typing import Any, Self, SupportsFloat

from tunery import loader, program
from tunery.analysis import notebook
from tunery.artifacts import download
from tunery.artifacts.upload import send_directory
from tunery.credentials import masked
from tunery.errors import InvalidArgumentError, hint
from tunery.program import Reports, Result, named_metrics
from tunery.replies import Curve, Environment, MetricPoint, Output, TrialState, TrialStatus
from tunery.transport.connection import Connection
from tunery.transport.endpoints import EmbeddedEndpoint
from tunery.transport.leases import LEASE_RENEWER, Lease
from tunery.v1 import manager_pb2 as pb
from tunery.v1 import resources_pb2
from tunery.v1.spec_pb2 import RunSpec
from tunery.values import checked_text, encode_map
from tunery.warning import warn

FRESH_SECONDS = 0.5
MAX_MESSAGE = 2000
MAX_CURVE_POINTS = 10_000


class Trial(TrialStatus):
    """The attributes are as the manager last gave them: each call renews them, and so does `refresh`."""

    def __init__(self, connection: Connection, objectives: Sequence[str], trial: resources_pb2.Trial) -> None:
        self._connection = connection
        self._study_uid = trial.study_uid
        self._own_run = self._registered_run = 0
        self._lease: Lease | None = None
        self._fresh_until = 0.0
        super().__init__(objectives, trial)

    def __repr__(self) -> str:
        return (
            f"Trial(number={self.number}, state={self.state!r}, parameters={self.parameters}, metrics={self.metrics})"
        )

    def _repr_html_(self) -> str:
        return notebook.trial_html(self)

    def report(self, metrics: Result, step: SupportsFloat | None = None) -> bool:
        """Stores the metrics at this step. Returns whether the trial should stop."""
        at = None if step is None else program.number(step, "step")
        report = resources_pb2.Report(metrics=named_metrics(metrics, self._objectives), step=at)
        self._write("ReportMetrics", pb.ReportMetricsRequest(reports=[report]))
        return self.state.ended

    def report_many(self, reports: Reports) -> bool:
        """As `report`, for metrics by step, in one call."""
        self._write("ReportMetrics", pb.ReportMetricsRequest(reports=named_reports(reports, self._objectives)))
        return self.state.ended

    def should_stop(self) -> bool:
        """Whether the trial has been stopped, or has gone to another run. Right after `report` it makes no call."""
        if time.monotonic() > self._fresh_until:
            self.refresh()
        return self.state.ended or self._own_run not in (0, self.run_number)

    def complete(self, metrics: Result | None = None) -> None:
        """Ends the trial with these final values, or with those reported last."""
        self._end(TrialState.SUCCEEDED, "", {} if metrics is None else named_metrics(metrics, self._objectives))

    def fail(self, message: object = "") -> None:
        self._end(TrialState.FAILED, message, {})

    def infeasible(self, message: object = "") -> None:
        """Ends the trial as one whose parameters cannot work. It does not count toward `max_failed`."""
        self._end(TrialState.INFEASIBLE, message, {})

    def release(self) -> None:
        """Gives the trial back unfinished, for the next caller."""
        self._drop_lease()
        self._write("RenewLease", pb.RenewLeaseRequest(release=True))
        self._fresh_until = 0.0

    def stop(self, reason: object = "") -> None:
        """It keeps its value so far, and `reason` becomes its message. One that has ended stays as it is."""
        self._accept(self._call("StopTrial", pb.StopTrialRequest(reason=message_text(reason))).trial)

    def update(
        self,
        metrics: Result | None = None,
        *,
        parameters: Mapping[str, Any] | None = None,
        state: str | None = None,
        note: str | None = None,
        remove_metrics: Iterable[str] = (),
    ) -> str:
        """Corrects the result, the parameters really used or how it ended, or sets the note. Returns what changed.

        What is not given stays as it is. The search, the best trials and the study's state follow.
        """
        request = pb.UpdateTrialRequest(
            metrics=None if metrics is None else named_metrics(metrics, self._objectives),
            parameters=encode_map(parameters or {}, "parameters"),
            state=end_state(state),
            remove_metrics=[checked_text(name, "remove_metrics") for name in _names(remove_metrics)],
        )
        return self._update(request, note)

    def abandon(self, note: str | None = None) -> None:
        """Stops it as if it had never been: it has no result, teaches the search nothing, and costs no budget."""
        self._update(pb.UpdateTrialRequest(abandon=True), note)
        self._drop_lease()

    def run(
        self, command: Sequence[str] | Mapping[str, Any] | None = None, *, worker: str | None = None, **run: Any
    ) -> Self:
        """Has the manager run the trial. Takes the keys of a study's `run` section, as keywords or as one dict."""
        given = dict(command) if isinstance(command, Mapping) else {} if command is None else {"command": command}
        spec = loader.read_run(given | run | ({"workers": [worker]} if worker else {}))
        warn(send_directory(self._connection, spec))
        return self._launch(spec)

    def register(self, job: str, *, worker: str, **template: Any) -> Self:
        """Hands the manager a job that the caller launched itself, to follow, stop and remove like one of its own.

        A kind that the worker does not know needs the keys of `run.template` that say how to follow it.
        """
        try:
            following = loader.read_run({"template": template}).template if template else None
        except InvalidArgumentError as error:
            raise InvalidArgumentError(error.problem, error.field.removeprefix("run.")) from None
        worker, job = checked_text(worker, "worker"), checked_text(job, "job")
        self._write("RegisterRun", pb.RegisterRunRequest(worker=worker, job=job, template=following))
        self._drop_lease()
        self._own_run, self._registered_run = 0, self.run_number
        return self

    def wait(self, timeout: float | None = None) -> Self:
        """Until the trial has ended, and its job too. Raises `TimeoutError` after `timeout` seconds.

        After `register` it also returns if that job is lost. The trial has then not ended: it goes to the next caller.
        """
        start = time.monotonic()
        while True:
            self._drive()
            if self._registered_run and not (self.has_job and self.run_number == self._registered_run):
                self._registered_run = 0
                return self
            if self.state.ended and not self.has_job:
                return self
            waited = time.monotonic() - start
            if timeout is not None and waited >= timeout:
                raise TimeoutError(f"trial {self.number} of study `{self.study}` is still {self.state}")
            time.sleep(min(0.01 + waited / 10, 0.5))

    def refresh(self) -> Self:
        self._accept(self._call("GetTrial", pb.GetTrialRequest()).trial)
        return self

    def metric_log(self, name: str = "", *, run: int = 0) -> list[MetricPoint]:
        """The points of one metric, or of all, by run, metric and step. `run` picks one run."""
        checked_text(name, "metric")
        request = pb.GetMetricsRequest(study=self.study, trial=self.number, metric=name, run=run, page_size=10_000)
        return [
            MetricPoint(run=p.run, metric=p.metric, step=p.step, value=p.value, time=p.time.ToDatetime(UTC))
            for p in self._connection.pages("GetMetrics", request, "points")
        ]

    def curve(self, name: str = "", *, max_points: int = 500) -> Curve | None:
        """A metric over the runs that resumed each other, thinned by the manager. Default: the first objective."""
        return next(reversed(thinned_curves(self._connection, self.study, [self.number], name, max_points)), None)

    def command(self) -> str:
        """For sh: runs the trial's own code again by hand, in new folders. Empty if the trial has no command."""
        endpoint = self._connection.endpoint
        address = "" if isinstance(endpoint, EmbeddedEndpoint) else str(endpoint.address)
        request = pb.GetCommandRequest(study=self.study, trial=self.number, address=address)
        return str(self._connection.call("GetCommand", request).command)

    def config(self) -> str:
        """The config file that it ran with, with its parameters in it; or else just those, as YAML."""
        request = pb.GetConfigRequest(study=self.study, trial=self.number)
        return str(self._connection.call("GetConfig", request).text)

    def environment(self) -> Environment | None:
        """Of its latest run on a worker."""
        if not (runs := self._call("GetTrial", pb.GetTrialRequest()).runs):
            return None
        python = runs[-1].python
        return Environment(
            host=runs[-1].host,
            image=runs[-1].image,
            interpreter=python.interpreter,
            python_version=python.version,
            packages=dict(sorted(python.packages.items())),
        )

    def replicas(self) -> list[str]:
        """Those of a distributed trial's latest run; first the one whose metrics are read."""
        runs = self._call("GetTrial", pb.GetTrialRequest()).runs
        return list(runs[-1].replicas) if runs else []

    def result_lines(self) -> dict[str, str]:
        """By objective, the line of its job's output that the value was read from."""
        runs = self._call("GetTrial", pb.GetTrialRequest()).runs
        return dict(runs[-1].result_lines) if runs else {}

    def logs(self, *, replica: str = "") -> str:
        """All that the trial's runs have printed so far."""
        return b"".join(data for _, data in self.stream_logs(replica=replica)).decode(errors="replace")

    def stream_logs(self, *, follow: bool = False, replica: str = "") -> Iterator[tuple[int, bytes]]:
        """Chunks of output, each with its run's number. With `follow`, until the trial's job is gone."""
        checked_text(replica, "replica")
        request = pb.StreamLogsRequest(study=self.study, trial=self.number, follow=follow, replica=replica)
        return ((reply.run, reply.data) for reply in self._connection.stream("StreamLogs", request))

    def fetch(
        self,
        folder: str | os.PathLike[str],
        paths: str | Iterable[str] = (),
        *,
        overwrite: bool = False,
        code: bool = False,
        progress: download.Progress | None = None,
    ) -> list[Output]:
        """Copies the trial's outputs, or those at these paths or globs, from its worker. Returns what it copied.

        A transfer that fails writes nothing, and so does one that would change a file, unless `overwrite` is set.
        With `code`, it copies the code that the trial ran instead.
        """
        target = Path(os.path.expanduser(folder))
        request = self._outputs_request(paths, code)
        if not os.path.lexists(target):
            request.new_folder = os.path.realpath(target).encode(errors="replace").decode()
        return download.fetch(self._connection, request, target, overwrite, progress)

    def list_outputs(self, paths: str | Iterable[str] = (), *, code: bool = False) -> list[Output]:
        """What `fetch` would copy."""
        return download.list_outputs(self._connection, self._outputs_request(paths, code))

    def _outputs_request(self, paths: str | Iterable[str], code: bool) -> pb.FetchOutputsRequest:
        given = [paths] if isinstance(paths, str | os.PathLike) else paths
        texts = [checked_text(str(each), "paths") for each in given]
        return pb.FetchOutputsRequest(
            study=self.study, study_uid=self._study_uid, trial=self.number, paths=texts, code=code
        )

    def _bind_to_run(self, lease: float | None) -> Self:
        """Binds this object to its run, so that its writes are refused once the trial has gone to another."""
        self._own_run = self.run_number
        if lease:
            self._lease = Lease(
                self._connection, self.study, self._study_uid, self.number, self.run_number, lease, self.client_id
            )
            LEASE_RENEWER.keep(self._lease)
        return self

    def _launch(self, spec: RunSpec) -> Self:
        self._write("RunTrial", pb.RunTrialRequest(spec=spec))
        self._drop_lease()
        self._own_run = self._registered_run = 0
        return self

    def _drive(self) -> None:
        """As `refresh`, and has an embedded manager run it, and follow the study's other jobs."""
        self._accept(self._call("GetTrial", pb.GetTrialRequest(drive=True)).trial)

    def _drop_lease(self) -> None:
        if self._lease:
            LEASE_RENEWER.drop(self._lease)

    def _end(self, state: TrialState, message: object, metrics: dict[str, float]) -> None:
        text = message_text(message)
        self._write("CompleteTrial", pb.CompleteTrialRequest(state=state.number, message=text, metrics=metrics))
        self._drop_lease()

    def _end_as(self, state: TrialState, message: str, metrics: dict[str, float], reports: Reports) -> None:
        """For a trial that waited here, and has run elsewhere."""
        if given := named_reports(reports, self._objectives):
            self._write("ReportMetrics", pb.ReportMetricsRequest(reports=given))
        if state == TrialState.STOPPED:
            if metrics:
                self.report(metrics)
            self.stop()
        else:
            self._end(state, message, metrics)

    def _update(self, request: pb.UpdateTrialRequest, note: str | None) -> str:
        if note is not None:
            request.note = checked_text(str(note), "note")
        reply = self._call("UpdateTrial", request)
        self._accept(reply.trial)
        warn(reply.warnings)
        return str(reply.change)

    def _call(self, method: str, request: Any) -> Any:
        request.study, request.study_uid, request.trial = self.study, self._study_uid, self.number
        return self._connection.call(method, request)

    def _write(self, method: str, request: Any) -> None:
        request.run = self._own_run
        self._accept(self._call(method, request).trial)
        self._fresh_until = time.monotonic() + FRESH_SECONDS
        if self._lease:
            self._lease.extend()

    def _accept(self, trial: resources_pb2.Trial) -> None:
        self._read(trial)
        self._fresh_until = 0.0


class Trials(list[Trial]):
    """A list, which a notebook shows as a table."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Trials(found) if isinstance(index, slice) else found

    def _repr_html_(self) -> str:
        return notebook.trials_html(self)


def thinned_curves(
    connection: Connection, study: str, trials: Sequence[int], metric: str, max_points: int
) -> list[Curve]:
    if not (isinstance(max_points, numbers.Integral) and 1 <= max_points <= MAX_CURVE_POINTS):
        raise InvalidArgumentError(f"must be a whole number from 1 to {MAX_CURVE_POINTS:,}", "max_points")
    request = pb.GetCurvesRequest(study=study, metric=checked_text(metric, "metric"), max_points=max_points)
    # The manager would thin the curves of more trials further, to keep its reply small.
    size, curves = min(200, 200_000 // max_points), []
    for start in range(0, len(trials), size):
        request.trials[:] = trials[start : start + size]
        curves += connection.call("GetCurves", request).curves
    return [Curve(trial=c.trial, run=c.run, steps=list(c.steps), values=list(c.values), total=c.total) for c in curves]


def end_state(state: str | None) -> resources_pb2.TrialState.ValueType:
    ended = [each for each in TrialState if each.ended]
    if state is not None and state not in ended:
        raise InvalidArgumentError(f"a trial cannot end as `{state}`; {hint(str(state), ended)}", "state")
    return resources_pb2.TRIAL_STATE_UNSPECIFIED if state is None else TrialState(state).number


def _names(names: Iterable[str]) -> Iterable[str]:
    return [names] if isinstance(names, str) else names


def message_text(message: object) -> str:
    """It is often an exception's text, which may quote a URL with its password."""
    return masked(str(message), os.environ)[:MAX_MESSAGE].encode(errors="replace").decode()


def named_reports(reports: Any, objectives: Sequence[str]) -> list[resources_pb2.Report]:
    return [
        resources_pb2.Report(step=program.number(step, "step"), metrics=named_metrics(metrics, objectives))
        for step, metrics in program.report_pairs(reports)
    ]
