"""The methods of `ManagerService` that act on trials."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from tunery.errors import InvalidArgumentError, field_path
from tunery.studyfile.durations import to_seconds
from tunery.v1 import manager_pb2 as pb
from tunery.v1 import resources_pb2
from tunery.v1.resources_pb2 import TRIAL_STATE_UNSPECIFIED
from tunery.v1.spec_pb2 import RunSpec, Snapshot
from tunery.values import decode_map
from tunery_server.api.methods import pagination, views
from tunery_server.api.methods.call import Call, answer, check_queue, check_reopening
from tunery_server.collectors import Report
from tunery_server.execution.driver import Driver
from tunery_server.execution.pool import preflight
from tunery_server.execution.pool.registry import WorkerPool
from tunery_server.execution.scheduling import start_trials
from tunery_server.store import environments, pareto_front, points, runs
from tunery_server.store import trials as stored_trials
from tunery_server.store.engine import database
from tunery_server.store.records import UNFINISHED, TrialRecord, TrialState
from tunery_server.studies import comparability, leases
from tunery_server.studies.repository import Repository
from tunery_server.studies.results.curves import result_lines
from tunery_server.studies.spec import run_section
from tunery_server.studies.spec.validation import check_duration
from tunery_server.studies.suggest import flow
from tunery_server.studies.transaction import StudyTransaction
from tunery_server.studies.trials import lifecycle
from tunery_server.studies.trials.corrections import Correction, Corrections

MAX_SUGGESTIONS = 1000
MAX_RESULTS = 3000
MAX_WARNINGS = 100
MAX_POINTS = 100_000

_STATES = {number: state for state, number in views.TRIAL_STATES.items()}
_ENDINGS = {TRIAL_STATE_UNSPECIFIED: TrialState.SUCCEEDED} | {
    views.TRIAL_STATES[state]: state for state in (TrialState.SUCCEEDED, TrialState.FAILED, TrialState.INFEASIBLE)
}
_REGISTER_FIELDS = {"run": "job", "run.workers[0]": "worker"}


def _reports(given: Sequence[resources_pb2.Report]) -> list[Report]:
    if len(given) > MAX_POINTS or sum(len(one.metrics) for one in given) > MAX_POINTS:
        raise InvalidArgumentError(f"a call may report {MAX_POINTS:,} points at most; make several", "reports")
    return [Report(dict(one.metrics), one.step if one.HasField("step") else None) for one in given]


def _ending(state: resources_pb2.TrialState.ValueType) -> TrialState | None:
    if state and (state not in _STATES or _STATES[state] in UNFINISHED):
        raise InvalidArgumentError("must be succeeded, failed, stopped or infeasible", "state")
    return _STATES.get(state)


def _correction(given: pb.TrialResult | pb.UpdateTrialRequest) -> Correction:
    return Correction(
        trial=given.trial,
        parameters=decode_map(given.parameters),
        metrics=dict(given.metrics),
        state=_ending(given.state),
        abandon=given.abandon,
        note=given.note if given.HasField("note") else None,
        remove_metrics=set(getattr(given, "remove_metrics", ())),
    )


def _complete_run(transaction: StudyTransaction, result: pb.TrialResult) -> None:
    if result.parameters or result.abandon or result.HasField("note") or result.state not in _ENDINGS:
        raise InvalidArgumentError("goes only with `metrics`, and a state of succeeded, failed or infeasible", "run")
    lifecycle.complete(
        transaction, result.trial, result.run, dict(result.metrics), _ENDINGS[result.state], "", by_job=False
    )


class _Rehearsed(Exception):
    """Rolls a dry run back."""


class TrialMethods:
    def __init__(self, repository: Repository, pool: WorkerPool, driver: Driver) -> None:
        self._repository = repository
        self._suggestions = flow.Suggestions(repository)
        self._pool = pool
        self._driver = driver

    def GetSuggestion(self, request: pb.GetSuggestionRequest, call: Call) -> pb.GetSuggestionResponse:
        if not 0 <= request.count <= MAX_SUGGESTIONS:
            raise InvalidArgumentError(f"must be between 1 and {MAX_SUGGESTIONS:,}", "count")
        check_duration(request, "lease", "lease")
        lease = to_seconds(request.lease) or None
        algorithm = request.algorithm if request.HasField("algorithm") else None
        if algorithm is not None:
            call.caller.check_algorithm(algorithm)

        def reply(transaction: StudyTransaction, given: list[TrialRecord]) -> pb.GetSuggestionResponse:
            if not given:
                transaction.settle()
            response = pb.GetSuggestionResponse(
                trials=views.changed_trials(transaction, given),
                study_state=views.study_state(transaction.study),
                leased_trials=[] if given else leases.may_return(transaction),
            )
            return answer(transaction, response)

        ask = flow.Ask(request.study, request.count or 1, lease, request.client_id, algorithm)
        return self._suggestions.suggest(ask, call.request, reply)

    def RenewLease(self, request: pb.RenewLeaseRequest, call: Call) -> pb.RenewLeaseResponse:
        with self._on_trial(request, call) as transaction:
            trial = leases.renew(transaction, request.trial, request.run, release=request.release)
            return pb.RenewLeaseResponse(trial=views.changed_trial(transaction, trial))

    def CreateTrial(self, request: pb.CreateTrialRequest, call: Call) -> pb.CreateTrialResponse:
        ending = _ending(request.state), request.message, _reports(request.reports)
        with self._repository.transaction(request.study, call.request) as transaction:
            if not (request.metrics or request.state):
                call.caller.check_study_run(transaction.definition.spec)
            trial = lifecycle.add(transaction, decode_map(request.parameters), dict(request.metrics), *ending)
            check_reopening(transaction, call.caller)
            return answer(transaction, pb.CreateTrialResponse(trial=views.changed_trial(transaction, trial)))

    def RunTrial(self, request: pb.RunTrialRequest, call: Call) -> pb.RunTrialResponse:
        with self._repository.database.read() as tx:
            study, trial = self._repository.find_trial(tx, request.study, request.trial, request.study_uid)
            definition = self._repository.definition(tx, study)
        launch = definition.overridden_launch(request.spec)
        call.caller.check_run(launch.spec)
        if call.caller.confined_to:
            self._pool.directories.check_upload(launch.spec, call.caller.confined_to)
        if snapshot := self._snapshot_for(launch.spec, request.spec, definition.spec.run):
            launch = definition.launch_for(
                run_section.merged(launch.spec, RunSpec(snapshot=snapshot)).SerializeToString()
            )
        preflight.check_launch(self._pool, definition, launch, trial.parameters)
        with self._repository.transaction(request.study, call.request, uid=study.uid) as transaction:
            trial = lifecycle.queue_for_worker(transaction, request.trial, request.run, launch)
            reply = answer(transaction, pb.RunTrialResponse(trial=views.changed_trial(transaction, trial)))
        self._driver.drive_trial(trial)
        return reply

    def _on_trial(self, request: Any, call: Call) -> AbstractContextManager[StudyTransaction]:
        uid, meant = request.study_uid, [request.trial]
        return self._repository.transaction(request.study, call.request, uid=uid, trials_meant=meant)

    def _snapshot_for(self, run: RunSpec, given: RunSpec, own: RunSpec) -> Snapshot | None:
        """The study's, unless the call has named another folder, or what a snapshot depends on."""
        changed = {field.name for field, value in given.ListFields() if value != getattr(own, field.name)}
        is_same = not given.directory and changed <= {
            "command",
            "shell_command",
            "env",
            "timeout",
            "retries",
            "resources",
        }
        if is_same and own.HasField("snapshot"):
            return own.snapshot
        return self._pool.pin(run_section.merged(run, RunSpec(snapshot=given.snapshot)), RunSpec())[0]

    def RegisterRun(self, request: pb.RegisterRunRequest, call: Call) -> pb.RegisterRunResponse:
        with self._repository.database.read() as tx:
            study, trial = self._repository.find_trial(tx, request.study, request.trial, request.study_uid)
            definition = self._repository.definition(tx, study)
            # The job of a request that was carried out may be gone by now.
            self._repository.replay_if_repeated(tx, call.request)
        template = request.template if request.HasField("template") else None
        try:
            launch = definition.registered_launch(request.worker, request.job, template)
            call.caller.check_run(launch.spec)
            preflight.check_launch(self._pool, definition, launch, trial.parameters)
        except InvalidArgumentError as error:
            field = _REGISTER_FIELDS.get(error.field, error.field.removeprefix("run."))
            raise InvalidArgumentError(error.problem, field) from None
        with self._repository.transaction(request.study, call.request, uid=study.uid) as transaction:
            trial = lifecycle.queue_for_worker(transaction, request.trial, request.run, launch)
            # The job runs already, so it waits for no slot.
            start_trials.start_run(transaction, trial, self._pool.members[request.worker])
            reply = answer(transaction, pb.RegisterRunResponse(trial=views.changed_trial(transaction, trial)))
        self._driver.drive_trial(trial)
        return reply

    def ReportMetrics(self, request: pb.ReportMetricsRequest, call: Call) -> pb.ReportMetricsResponse:
        reports = _reports(request.reports)
        with self._on_trial(request, call) as transaction:
            trial = lifecycle.report(transaction, request.trial, request.run, reports)
            reply = pb.ReportMetricsResponse(should_stop=trial.ended, trial=views.changed_trial(transaction, trial))
            return answer(transaction, reply)

    def CompleteTrial(self, request: pb.CompleteTrialRequest, call: Call) -> pb.CompleteTrialResponse:
        if (state := _ENDINGS.get(request.state)) is None:
            raise InvalidArgumentError("must be succeeded, failed or infeasible", "state")
        with self._on_trial(request, call) as transaction:
            trial = lifecycle.complete(
                transaction,
                request.trial,
                request.run,
                dict(request.metrics),
                state,
                request.message,
                by_job=call.by_job,
            )
            check_reopening(transaction, call.caller)
            return answer(transaction, pb.CompleteTrialResponse(trial=views.changed_trial(transaction, trial)))

    def CompleteTrials(self, request: pb.CompleteTrialsRequest, call: Call) -> pb.CompleteTrialsResponse:
        if len(request.results) > MAX_RESULTS:
            raise InvalidArgumentError(f"there are {len(request.results):,}; send {MAX_RESULTS:,} at most", "results")
        if len({result.trial for result in request.results}) < len(request.results):
            raise InvalidArgumentError("a trial is named twice; give one result for each", "results")
        held = [result.trial for result in request.results if result.run]
        with (
            suppress(_Rehearsed),
            self._repository.transaction(
                request.study, call.request, uid=request.study_uid, trials_meant=held
            ) as transaction,
        ):
            made = Corrections(transaction, may_correct=request.correct, may_complete=True)
            # By number, so that what `patience` counts does not depend on how a sheet was sorted.
            for index, result in sorted(enumerate(request.results), key=lambda item: item[1].trial):
                try:
                    if result.run:
                        _complete_run(transaction, result)
                    else:
                        made.take(_correction(result))
                except InvalidArgumentError as error:
                    raise InvalidArgumentError(error.problem, f"{field_path('results', index)}.{error.field}") from None
            made.finish()
            check_reopening(transaction, call.caller)
            study, warnings = views.changed_study(transaction), made.warnings[:MAX_WARNINGS]
            reply = answer(transaction, pb.CompleteTrialsResponse(study=study, changes=made.changes, warnings=warnings))
            if request.dry_run:
                raise _Rehearsed
        return reply

    def UpdateTrial(self, request: pb.UpdateTrialRequest, call: Call) -> pb.UpdateTrialResponse:
        with self._on_trial(request, call) as transaction:
            made = Corrections(transaction, may_correct=True, may_complete=False)
            trial = made.take(_correction(request))
            made.finish()
            check_reopening(transaction, call.caller)
            shown, said = views.changed_trial(transaction, trial), "".join(made.changes)
            return answer(transaction, pb.UpdateTrialResponse(trial=shown, change=said, warnings=made.warnings))

    def StopTrial(self, request: pb.StopTrialRequest, call: Call) -> pb.StopTrialResponse:
        with self._on_trial(request, call) as transaction:
            trial = lifecycle.stop(transaction, request.trial, request.reason)
            return answer(transaction, pb.StopTrialResponse(trial=views.changed_trial(transaction, trial)))

    def RetryTrial(self, request: pb.RetryTrialRequest, call: Call) -> pb.RetryTrialResponse:
        with self._repository.transaction(request.study, call.request) as transaction:
            numbers = lifecycle.retry(transaction, request.trials, failed=request.failed)
            check_queue(transaction, call.caller)
            return answer(transaction, pb.RetryTrialResponse(trials=numbers, study=views.changed_study(transaction)))

    def GetTrial(self, request: pb.GetTrialRequest, call: Call) -> pb.GetTrialResponse:
        with self._repository.database.read() as tx:
            study, trial = self._repository.find_trial(tx, request.study, request.trial, request.study_uid)
            on_workers = [
                views.run(run, environments.find(tx, study.id, run.environment))
                for run in runs.of_trial(tx, study.id, trial.number)
            ]
            definition = self._repository.definition(tx, study)
            if on_workers and on_workers[-1].number == trial.run:
                on_workers[-1].result_lines.update(result_lines(trial, definition.objectives))
            now = database.now(tx) if trial.cost_rate else study.update_time
            show = views.trial_viewer(tx, study, definition, now, [trial])
        if request.drive:
            self._driver.drive_trial(trial)
        return pb.GetTrialResponse(trial=show(trial), runs=on_workers)

    def ListTrials(self, request: pb.ListTrialsRequest, call: Call) -> pb.ListTrialsResponse:
        size, (after,) = pagination.page_size(request.page_size), pagination.decode(request.page_token, 0)
        if not _STATES.keys() >= set(request.states):
            raise InvalidArgumentError("holds a value that is no trial state", "states")
        with self._repository.database.read() as tx:
            study, now = self._repository.find(tx, request.study)
            found = stored_trials.page(tx, study.id, [_STATES[state] for state in request.states], after, size + 1)
            show = views.trial_viewer(tx, study, self._repository.definition(tx, study), now, found)
        page, last = pagination.fill(found, size, show)
        return pb.ListTrialsResponse(trials=page, next_page_token=pagination.encode(last.number) if last else "")

    def ListBestTrials(self, request: pb.ListBestTrialsRequest, call: Call) -> pb.ListBestTrialsResponse:
        size, (offset,) = pagination.page_size(request.page_size), pagination.decode(request.page_token, 0)
        with self._repository.database.read() as tx:
            study, now = self._repository.find(tx, request.study)
            numbers = pareto_front.numbers(tx, study.id, offset, size + 1)
            found = stored_trials.numbered(tx, study.id, numbers)
            warnings = [] if offset else comparability.warnings(self._repository, tx, study)
            show = views.trial_viewer(tx, study, self._repository.definition(tx, study), now, found)
        page, last = pagination.fill(found, size, show)
        return pb.ListBestTrialsResponse(
            trials=page, next_page_token=pagination.encode(offset + len(page)) if last else "", warnings=warnings
        )

    def GetMetrics(self, request: pb.GetMetricsRequest, call: Call) -> pb.GetMetricsResponse:
        size = pagination.page_size(request.page_size, 1000, 10000)
        after = pagination.decode(request.page_token, -1, "", -math.inf)
        with self._repository.database.read() as tx:
            study, trial = self._repository.find_trial(tx, request.study, request.trial)
            found = points.page(
                tx, study.id, trial.number, metric=request.metric, run=request.run, after=after, limit=size + 1
            )
        page, last = pagination.fill(found, size, views.point)
        token = pagination.encode(last.run, last.metric, last.step) if last else ""
        return pb.GetMetricsResponse(points=page, next_page_token=token)
