"""One study, as its client holds it."""

import math
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from google.protobuf.field_mask_pb2 import FieldMask

from tunery import loader
from tunery.analysis import notebook
from tunery.artifacts.upload import send_directory
from tunery.errors import FailedPreconditionError, InvalidArgumentError, hint
from tunery.extras import import_extra
from tunery.program import Reports, Result, named_metrics
from tunery.replies import (
    STUDY_STATES,
    Completion,
    Curve,
    Estimate,
    StudyState,
    StudyStatus,
    TensorBoardStatus,
    TrialState,
)
from tunery.studyfile.durations import parse_duration, to_seconds
from tunery.studyfile.writer import to_dict
from tunery.transport.connection import Connection
from tunery.transport.leases import LEASE_RENEWER
from tunery.trial import (
    Trial,
    Trials,
    end_state,
    message_text,
    named_reports,
    thinned_curves,
)
from tunery.v1 import manager_pb2 as pb
from tunery.v1 import resources_pb2
from tunery.values import checked_text, encode_map
from tunery.warning import warn

if TYPE_CHECKING:
    import optuna
    import pandas

    from tunery.analysis.html_page import Plot
    from tunery.analysis.plots import Plots
    from tunery.analysis.summary import Summary
    from tunery.functions.job_spec import Interpreter
    from tunery.integrations.optuna.storage import Storage

Duration = float | str | timedelta
AlgorithmSection = str | Mapping[str, Any]

DEFAULT_LEASE = 30
MAX_SUGGESTIONS = 1000
MAX_NUMBER = 2**31 - 1
PAUSE_INTERVAL = 0.25
LONGEST_LEASE_INTERVAL = 2.0
QUIET_SECONDS = 5.0
MOST_NAMED = 10
MOST_FETCHED_SINGLY = 50


class Study:
    """Every method and property asks the manager, so none is ever stale."""

    def __init__(self, connection: Connection, study: resources_pb2.Study) -> None:
        self._connection = connection
        self.name = study.name
        self.last_status = StudyStatus.of(study)
        """What the manager said last."""
        self._warned_leases: set[int] = set()
        self._warned_at = 0

    def __repr__(self) -> str:
        return f"Study({self.name!r})"

    def _repr_html_(self) -> str:
        # A cell often ends with the study after the `with` block has closed its client.
        if self._connection.closed:
            return notebook.study_html(self.last_status, [])
        status, best = self.status(), self.best_trials()
        return notebook.study_html(status, best, self.summary().brief_blocks() if status.state.ended else [])

    def status(self) -> StudyStatus:
        """A study that was seen to end can still be asked once the client is closed."""
        if not (self._connection.closed and self.last_status.state.ended):
            self._call("GetStudy", pb.GetStudyRequest())
        return self.last_status

    @property
    def state(self) -> StudyState:
        return self.status().state

    @property
    def message(self) -> str:
        return self.status().message

    @property
    def revision(self) -> int:
        return self.status().revision

    @property
    def cost(self) -> float:
        """The sum of its trials' costs: seconds times GPUs, or else units of `budget.cost_metric`."""
        return self.status().cost

    @property
    def tracker_url(self) -> str:
        """The page of its run in the tracker that `track` names. Empty until that run exists."""
        return self.status().tracker_url

    @property
    def spec(self) -> dict[str, Any]:
        """In the normal form of a study file."""
        return to_dict(self.status().spec)

    def suggest(
        self,
        *,
        lease: Duration | None = DEFAULT_LEASE,
        client_id: str = "",
        algorithm: AlgorithmSection | None = None,
        wait_for_leases: bool = True,
    ) -> Trial | None:
        """The next trial to run, or None once there is nothing more to try. Waits while the study is paused.

        This process renews the `lease` until it completes the trial; if it dies, the trial goes to the next caller.
        With `lease=None` the trial is held for as long as it takes. A `client_id` gets its unfinished trial back.
        An `algorithm`, written as in a study file, chooses in place of the study's own for this call.

        With nothing else left, it waits while other clients hold leased trials, since those may come back. A caller
        that holds a leased trial itself, or turns off `wait_for_leases`, gets None and a warning at once.
        """
        trials = self.suggest_many(
            1, lease=lease, client_id=client_id, algorithm=algorithm, wait_for_leases=wait_for_leases
        )
        return next(iter(trials), None)

    def suggest_many(
        self,
        count: int,
        *,
        lease: Duration | None = DEFAULT_LEASE,
        client_id: str = "",
        algorithm: AlgorithmSection | None = None,
        wait_for_leases: bool = True,
    ) -> list[Trial]:
        """As `suggest`. Fewer than `count` come where the budget or the space ends."""
        if not 0 <= count <= MAX_SUGGESTIONS:
            raise InvalidArgumentError(f"must be between 0 and {MAX_SUGGESTIONS:,}, not {count}", "count")
        request = pb.GetSuggestionRequest(study=self.name, count=count, client_id=checked_text(client_id, "client_id"))
        if algorithm is not None:
            request.algorithm.CopyFrom(loader.read_algorithm(algorithm))
        if lease is not None:
            request.lease.FromNanoseconds(math.ceil(parse_duration(lease, "lease") * 1e9))
        return self._suggest(request, wait_for_leases, lambda: math.inf) if count else Trials()

    def complete_many(self, results: Mapping[Trial, Result]) -> None:
        """Completes trials from `suggest_many` in one call: all of them, or none. Each shows it after a `refresh`."""
        request = pb.CompleteTrialsRequest(study=self.name)
        for trial, result in results.items():
            if trial.study != self.name or request.study_uid not in ("", trial._study_uid):
                raise InvalidArgumentError(f"trial {trial.number} is of another study", "results")
            request.study_uid = trial._study_uid
            metrics = named_metrics(result, trial._objectives)
            request.results.add(trial=trial.number, run=trial._own_run, metrics=metrics)
        self.last_status = StudyStatus.of(self._connection.call("CompleteTrials", request).study)
        for trial in results:
            trial._drop_lease()
            trial._fresh_until = 0.0

    def optimize(
        self,
        function: Callable[[Trial], Result | None],
        *,
        max_trials: int | None = None,
        timeout: Duration | None = None,
        catch: type[Exception] | tuple[type[Exception], ...] = (),
        n_jobs: int | None = None,
        workers: str | Sequence[str] | None = None,
        python: "Interpreter | Mapping[str, Interpreter] | None" = None,
        run: Mapping[str, Any] | None = None,
        progress: bool | None = None,
    ) -> Trial | None:
        """Calls `function` on each suggestion, and returns the study's best trial.

        What it returns completes the trial, and `optuna.TrialPruned` stops it. Another exception fails the trial and,
        unless `catch` names it, ends the loop. So do `max_trials` and `timeout`. Trials that are running then finish.

        With `n_jobs` it runs in so many child processes; -1 is one for each core. With `workers` it runs in jobs on
        those, `n_jobs` or else `budget.parallel` at once. `python` then names the interpreter there, and `run` takes
        keys of a study's `run` section, such as `resources`, `setup` and `image`.
        """
        from tunery.functions.optimize import optimize

        optimize(
            self,
            self._connection,
            function,
            max_trials=max_trials,
            timeout=timeout,
            catch=catch,
            n_jobs=n_jobs,
            workers=workers,
            python=python,
            run=run,
            progress=progress,
        )
        return self.best_trial()

    def add_trial(
        self,
        parameters: Mapping[str, Any],
        metrics: Result | None = None,
        *,
        state: str | None = None,
        message: str = "",
        reports: Reports = (),
    ) -> Trial:
        """With metrics or a `state`, a trial that has ended elsewhere; without, a point for the next caller to try.

        `state` is succeeded (the default), failed, stopped or infeasible. `reports` is what the trial reported on its
        way: a mapping from steps to metrics, or such pairs.
        """
        request = pb.CreateTrialRequest(
            study=self.name,
            parameters=encode_map(parameters, "parameters"),
            metrics=None if metrics is None else named_metrics(metrics, self.last_status.objectives),
            state=end_state(state),
            message=message_text(message),
            reports=named_reports(reports, self.last_status.objectives),
        )
        if message and not (state or request.metrics):
            raise InvalidArgumentError("only a trial that has ended takes one; give its `state` too", "message")
        return self._trial(self._connection.call("CreateTrial", request).trial)

    def sheet(self, trials: Iterable[Trial] | None = None, *, decimal: str = "point") -> str:
        """CSV on which to fill in these trials' results. Default: the trials that clients hold and have not completed.

        `decimal="comma"` suits a spreadsheet that has a decimal comma.
        """
        from tunery.integrations.sheets.writer import sheet_text

        if trials is None:
            trials = [trial for trial in self.list_trials(TrialState.RUNNING) if not trial.has_job]
        return sheet_text(self.status(), (trial._proto for trial in trials), decimal)

    def complete_from(
        self,
        path: str | os.PathLike[str],
        *,
        correct: bool = False,
        dry_run: bool = False,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> Completion:
        """Takes in a filled `sheet`, as a spreadsheet saved it: all of it, or nothing. It is safe to repeat.

        A row that contradicts the record is refused, unless `correct`. `decimal`, `point` or `comma`, settles 1,234.
        """
        from tunery.integrations.sheets.reader import FilledSheet
        from tunery.integrations.sheets.table import read_table
        from tunery.integrations.sheets.writer import decimal_mark

        status, mark = self.status(), None if decimal is None else decimal_mark(decimal)
        table = read_table(os.path.expanduser(path), status.spec, encoding)
        filled = FilledSheet(table, status, self._fetch_trials, mark=mark, correct=correct)
        request = pb.CompleteTrialsRequest(
            study=self.name, study_uid=status.uid, results=filled.results, correct=correct, dry_run=dry_run
        )
        try:
            reply = self._connection.call("CompleteTrials", request)
        except InvalidArgumentError as error:
            raise filled.locate(error) from None
        done = Completion(list(reply.changes), [*filled.warnings, *reply.warnings], StudyStatus.of(reply.study))
        self.last_status = status if dry_run else done.status
        warn(done.warnings)
        return done

    def abandon(self, *numbers: int, note: str | None = None) -> list[str]:
        """As `Trial.abandon`, for all of these or none. Returns what changed, a line for each trial."""
        note = note if note is None else checked_text(note, "note")
        results = [pb.TrialResult(trial=_checked(number), abandon=True, note=note) for number in set(numbers)]
        return list(self._call("CompleteTrials", pb.CompleteTrialsRequest(results=results, correct=True)).changes)

    def get_trial(self, number: int) -> Trial:
        request = pb.GetTrialRequest(study=self.name, trial=_checked(number))
        return self._trial(self._connection.call("GetTrial", request).trial)

    def list_trials(self, states: str | Iterable[str] = ()) -> list[Trial]:
        """By number; all, or only those in `states`."""
        request = pb.ListTrialsRequest(study=self.name)
        for state in [states] if isinstance(states, str) else states:
            if state not in set(TrialState):
                raise InvalidArgumentError(f"`{state}` is not a trial's state; {hint(state, TrialState)}")
            request.states.append(TrialState(state).number)
        return Trials(map(self._trial, self._connection.pages("ListTrials", request, "trials")))

    def best_trial(self) -> Trial | None:
        """None while no trial has a result. With several objectives, the best on the first."""
        reply = self._connection.call("ListBestTrials", pb.ListBestTrialsRequest(study=self.name, page_size=1))
        self._warn_once(reply.warnings)
        return self._trial(reply.trials[0]) if reply.trials else None

    def best_trials(self) -> list[Trial]:
        """The Pareto set, best on the first objective first."""
        replies = list(self._connection.page_replies("ListBestTrials", pb.ListBestTrialsRequest(study=self.name)))
        self._warn_once(replies[0].warnings)
        return Trials(self._trial(each) for reply in replies for each in reply.trials)

    def predict_best(self) -> dict[str, Estimate]:
        """Where no point was repeated: what a model expects of the best trial on a new seed. It fits that model.

        It has only the objectives in which the model sees noise.
        """
        return Estimate.by_metric(self._connection.call("PredictBest", pb.PredictBestRequest(study=self.name)).estimate)

    def summary(self) -> "Summary":
        """What the results show, and what to do next. It fits models, which may take some seconds."""
        from tunery.analysis.summary import Summary

        def plots() -> "list[Plot]":
            from tunery.analysis.summary_plots import summary_plots

            return summary_plots(self, self._importance)

        return Summary(self._call("GetSummary", pb.GetSummaryRequest()), plots)

    def confirm(self, top: int = 3, repeats: int = 5, *, wait: bool = True) -> list[int]:
        """Queues each of the `top` leading points on `repeats` new seeds, also after the study has ended.

        Returns the new trials' numbers. In an active study with a `run` section it waits for them, unless `wait` is
        off. Otherwise `suggest` and `optimize` hand them out.
        """
        for name, count in ("top", top), ("repeats", repeats):
            if not (isinstance(count, Integral) and 1 <= count <= MAX_NUMBER):
                raise InvalidArgumentError(f"must be a whole number, 1 or more, not {count!r}", name)
        queued = list(self._call("ConfirmStudy", pb.ConfirmStudyRequest(top=top, repeats=repeats)).trials)
        if wait and self.last_status.spec.HasField("run") and self.last_status.state != StudyState.PAUSED:
            unfinished = set(queued)
            for status, trials in self.watch():
                unfinished -= {trial.number for trial in trials if trial.state.ended and not trial.has_job}
                if not unfinished and status.counts["running"] + status.counts["pending"]:
                    break
        return queued

    def _warn_once(self, warnings: list[str]) -> None:
        """For each revision, since a loop may ask for the best after every trial."""
        if warnings and self._warned_at != self.last_status.revision:
            self._warned_at = self.last_status.revision
            warn(warnings)

    def curves(self, trials: Iterable[int], metric: str = "", *, max_points: int = 500) -> list[Curve]:
        """A metric in each run of the trials of these numbers, thinned by the manager. Default: the first objective."""
        return thinned_curves(self._connection, self.name, sorted(set(map(_checked, trials))), metric, max_points)

    def importance(self, metric: str = "") -> dict[str, float]:
        """Each parameter's share of 1, the largest first. `FailedPreconditionError` says why there is no estimate."""
        reply = self._importance(metric)
        if not reply.importance:
            raise FailedPreconditionError(reply.message)
        return dict(sorted(reply.importance.items(), key=lambda item: (-item[1], item[0])))

    @property
    def plot(self) -> "Plots":
        """Plotly figures, as in `study.plot.history().show()`."""
        from tunery.analysis.plots import Plots

        return Plots(self, self._importance)

    def to_dataframe(self) -> "pandas.DataFrame":
        """A row for each trial, by number, with columns such as `metrics.loss` and `parameters.lr`."""
        from tunery.analysis.dataframe import to_dataframe

        trials = [trial._proto for trial in self.list_trials()]
        return to_dataframe(self.status().spec, trials)

    def to_tensorboard(self, logdir: str | os.PathLike[str], *, step_scale: float = 1) -> None:
        """Writes event files, a run for each trial, to a folder that is new, empty, or holds this study's already."""
        import_extra("tensorboard", "tensorboard")
        from tunery.integrations.tensorboard.writer import EventWriter

        EventWriter(self._connection, self.name, Path(logdir).expanduser(), step_scale).append_changes(last=True)

    def start_tensorboard(self, worker: str = "", *, image: str = "") -> TensorBoardStatus:
        """On a Kubernetes worker, beside the study's output folders. It does not wait; call it again for news."""
        worker, image = checked_text(worker, "worker"), checked_text(image, "image")
        request = pb.StartTensorBoardRequest(study=self.name, worker=worker, image=image)
        reply = self._connection.call("StartTensorBoard", request)
        return TensorBoardStatus(
            url=reply.url, forward_command=reply.forward_command, ready=reply.ready, message=reply.message
        )

    def stop_tensorboard(self) -> None:
        self._connection.call("StopTensorBoard", pb.StopTensorBoardRequest(study=self.name))

    def to_optuna(self, storage: "Storage" = None, name: str | None = None) -> "optuna.Study":
        """A copy, as a new Optuna study in memory, or in `storage`: a URL, a file's path or an Optuna storage.

        Raises `AlreadyExistsError` if the name is taken there. Warns of what it cannot carry over.
        """
        from tunery.integrations.optuna.exporter import export_study

        # The trials first: a later spec is the wider one, or else the space is widened to hold them.
        trials = self.list_trials()
        return export_study(self.status(), trials, Trial.metric_log, storage, name)

    def wait(self, timeout: float | None = None) -> Self:
        """Until the study has ended and its jobs are gone. An embedded manager runs its trials meanwhile."""
        for _ in self.watch(trials=False, timeout=timeout):
            pass
        return self

    def watch(
        self, *, trials: bool = True, drive: bool = True, timeout: float | None = None
    ) -> Iterator[tuple[StudyStatus, list[Trial]]]:
        """As `wait`, but yields the status with all trials, and then with those that have changed."""
        request = pb.WatchStudyRequest(study=self.name, drive=drive, omit_trials=not trials)
        changed: list[Trial] = []
        try:
            for reply in self._connection.stream("WatchStudy", request, timeout):
                self.last_status = StudyStatus.of(reply.study)
                changed += map(self._trial, reply.trials)
                if not reply.more:
                    yield self.last_status, changed
                    changed = []
        except TimeoutError:
            raise TimeoutError(f"study `{self.name}` has not ended within {timeout} s") from None

    def update(self, changes: Mapping[str, Any] | None = None, /, *, revision: int = 0, **sections: Any) -> list[str]:
        """Takes sections of a study file, and returns what changed, a line each.

        In `budget`, `run` and `metrics` only the keys given change, and None removes one. Other sections are replaced.
        With a `revision`, raises `AbortedError` if the study has changed since then.
        """
        spec, paths = loader.read_changes({**(changes or {}), **sections})
        if not paths:
            return []
        if "run.directory" in paths:
            warn(send_directory(self._connection, spec.run))
            paths += ["run.directory_digest", "run.snapshot"]
        reply = self._call(
            "UpdateStudy", pb.UpdateStudyRequest(spec=spec, update_mask=FieldMask(paths=paths), revision=revision)
        )
        warn(reply.warnings)
        return list(reply.changes)

    def pause(self, *, interrupt: bool = False) -> list[int]:
        """Starts nothing more. `interrupt` also ends local jobs, whose trials run again on resuming, and lists them."""
        return list(self._call("PauseStudy", pb.PauseStudyRequest(interrupt=interrupt)).interrupted)

    def resume(self, *, rerun: bool = True) -> None:
        """The trials that `stop` cut short run again, unless `rerun` is off."""
        self._call("ResumeStudy", pb.ResumeStudyRequest(keep_stopped=not rerun))

    def stop(self, reason: str = "") -> None:
        self._call("StopStudy", pb.StopStudyRequest(reason=checked_text(reason, "reason")))

    def retry(self, *numbers: int, failed: bool = False) -> list[int]:
        """Queues these trials again, or every failed one, and returns their numbers."""
        return list(self._call("RetryTrial", pb.RetryTrialRequest(trials=map(_checked, numbers), failed=failed)).trials)

    def delete(self, *, shared_outputs: bool = False) -> bool:
        """False if jobs or outputs are left for a manager that has the study's workers to remove.

        The outputs that a study shares through an export stay, unless `shared_outputs` is set.
        """
        request = pb.DeleteStudyRequest(study=self.name, shared_outputs=bool(shared_outputs))
        reply = self._connection.call("DeleteStudy", request)
        warn(reply.warnings)
        return not reply.unfinished

    def _suggest_next(self, count: int, patience: Callable[[], float]) -> list[Trial]:
        request = pb.GetSuggestionRequest(study=self.name, count=count)
        request.lease.FromSeconds(DEFAULT_LEASE)
        return self._suggest(request, True, patience)

    def _suggest(
        self, request: pb.GetSuggestionRequest, wait_for_leases: bool, patience: Callable[[], float]
    ) -> list[Trial]:
        """`patience` says, whenever it is asked, for how many more seconds the caller would wait."""

        def pause(seconds: float) -> bool:
            time.sleep(max(0, min(seconds, patience())))
            return patience() > 0

        start = time.monotonic()
        while True:
            reply = self._connection.call("GetSuggestion", request)
            if reply.trials or patience() <= 0:
                return Trials(self._trial(trial)._bind_to_run(to_seconds(request.lease)) for trial in reply.trials)
            if STUDY_STATES[reply.study_state] == StudyState.PAUSED:
                while self.state == StudyState.PAUSED:
                    if not pause(PAUSE_INTERVAL):
                        return Trials()
                continue
            own = LEASE_RENEWER.own_trials(self._connection, self.name, reply.leased_trials)
            if not (others := set(reply.leased_trials) - own):
                return Trials()
            # Only a caller that holds nothing waits, so no two can wait for each other.
            if own or not wait_for_leases or LEASE_RENEWER.holds_elsewhere(self._connection, self.name):
                self._warn_of_leases(others, "ask again later")
                return Trials()
            if (waited := time.monotonic() - start) > QUIET_SECONDS:
                self._warn_of_leases(others, "waiting")
            if not pause(min(0.02 + waited / 4, LONGEST_LEASE_INTERVAL)):
                return Trials()

    def _warn_of_leases(self, numbers: set[int], sequel: str) -> None:
        """Each trial once."""
        if not numbers <= self._warned_leases:
            self._warned_leases = self._warned_leases | numbers
            listed = ", ".join(map(str, sorted(numbers)[:MOST_NAMED])) + ", ..." * (len(numbers) > MOST_NAMED)
            problem = f"study `{self.name}` has no trial to give now, but what other clients still hold may come back"
            warn([f"{problem} (trial {listed}); {sequel}"])

    def _call(self, method: str, request: Any) -> Any:
        request.study = self.name
        reply = self._connection.call(method, request)
        self.last_status = StudyStatus.of(reply.study)
        return reply

    def _fetch_trials(self, numbers: Collection[int]) -> dict[int, resources_pb2.Trial]:
        trials = self.list_trials() if len(numbers) > MOST_FETCHED_SINGLY else map(self.get_trial, numbers)
        return {trial.number: trial._proto for trial in trials}

    def _importance(self, metric: str) -> Any:
        request = pb.GetImportanceRequest(study=self.name, metric=checked_text(metric, "metric"))
        return self._connection.call("GetImportance", request)

    def _trial(self, trial: resources_pb2.Trial) -> Trial:
        return Trial(self._connection, self.last_status.objectives, trial)


def _checked(number: int) -> int:
    if not 1 <= number <= MAX_NUMBER:
        raise InvalidArgumentError(f"{number} is not a trial's number; they count from 1")
    return number
