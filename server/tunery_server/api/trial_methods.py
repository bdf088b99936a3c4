"""The methods of `ManagerService` that act on trials."""

import math
from collections.abc import Iterable

from tunery.errors import InvalidArgumentError
from tunery.v1 import manager_pb2 as pb
from tunery.v1 import resources_pb2
from tunery.v1.resources_pb2 import TRIAL_STATE_UNSPECIFIED
from tunery.values import decode_map
from tunery_server.api import paging, views
from tunery_server.api.call import Call, answer
from tunery_server.collectors import Report
from tunery_server.execution import launching
from tunery_server.execution.driver import Driver
from tunery_server.execution.fleet import Fleet
from tunery_server.execution.placement import Place
from tunery_server.store import points, runs
from tunery_server.store import trials as stored_trials
from tunery_server.store.records import UNFINISHED, TrialState
from tunery_server.studies import leases, suggestions, trials
from tunery_server.studies.definition import check_duration, seconds
from tunery_server.studies.ledger import Ledger
from tunery_server.studies.results import Entry

MAX_SUGGESTIONS = 1000

_STATES = {number: state for state, number in views.TRIAL_STATES.items()}
_ENDINGS = {TRIAL_STATE_UNSPECIFIED: TrialState.SUCCEEDED} | {
    views.TRIAL_STATES[state]: state for state in (TrialState.SUCCEEDED, TrialState.FAILED, TrialState.INFEASIBLE)
}
_REGISTER_FIELDS = {"run": "job", "run.workers[0]": "worker"}


def _reports(given: Iterable[resources_pb2.Report]) -> list[Report]:
    return [Report(dict(one.metrics), one.step if one.HasField("step") else None) for one in given]


class TrialMethods:
    def __init__(self, ledger: Ledger, fleet: Fleet, driver: Driver) -> None:
        self._ledger = ledger
        self._fleet = fleet
        self._driver = driver

    def GetSuggestion(self, request: pb.GetSuggestionRequest, call: Call) -> pb.GetSuggestionResponse:
        if not 0 <= request.count <= MAX_SUGGESTIONS:
            raise InvalidArgumentError(f"must be between 1 and {MAX_SUGGESTIONS:,}", "count")
        check_duration(request, "lease", "lease")
        lease = seconds(request.lease) or None
        algorithm = request.algorithm if request.HasField("algorithm") else None

        def transaction(proposals: suggestions.Proposals) -> pb.GetSuggestionResponse:
            with self._ledger.change(request.study, call.request) as change:
                given = suggestions.suggest(change, proposals, request.count or 1, lease, request.client_id, algorithm)
                if not given:
                    change.settle()
                reply = pb.GetSuggestionResponse(
                    trials=[views.trial(change.study, trial) for trial in given],
                    study_state=views.study_state(change.study),
                )
                return answer(change, reply)

        return suggestions.with_proposals(self._ledger, transaction)

    def RenewLease(self, request: pb.RenewLeaseRequest, call: Call) -> pb.RenewLeaseResponse:
        with self._ledger.change(request.study, uid=request.study_uid) as change:
            trial = leases.renew(change, request.trial, request.run, release=request.release)
            return pb.RenewLeaseResponse(trial=views.trial(change.study, trial))

    def CreateTrial(self, request: pb.CreateTrialRequest, call: Call) -> pb.CreateTrialResponse:
        if request.state and (request.state not in _STATES or _STATES[request.state] in UNFINISHED):
            raise InvalidArgumentError("must be succeeded, failed, stopped or infeasible", "state")
        ending = _STATES.get(request.state), request.message, _reports(request.reports)
        with self._ledger.change(request.study, call.request) as change:
            trial = trials.add(change, decode_map(request.parameters), dict(request.metrics), *ending)
            return answer(change, pb.CreateTrialResponse(trial=views.trial(change.study, trial)))

    def RunTrial(self, request: pb.RunTrialRequest, call: Call) -> pb.RunTrialResponse:
        with self._ledger.database.read() as tx:
            study, trial = self._ledger.find_trial(tx, request.study, request.trial, request.study_uid)
            definition = self._ledger.definition(tx, study)
        launch = definition.overridden_launch(request.spec)
        self._fleet.check_launch(definition, launch, trial.parameters)
        with self._ledger.change(request.study, call.request, uid=study.uid) as change:
            trial = trials.steer(change, request.trial, request.run, launch)
            reply = answer(change, pb.RunTrialResponse(trial=views.trial(change.study, trial)))
        self._driver.attend_trial(trial)
        return reply

    def RegisterRun(self, request: pb.RegisterRunRequest, call: Call) -> pb.RegisterRunResponse:
        with self._ledger.database.read() as tx:
            study, trial = self._ledger.find_trial(tx, request.study, request.trial, request.study_uid)
            definition = self._ledger.definition(tx, study)
            # The job of a request that was carried out may be gone by now.
            self._ledger.refuse_repeat(tx, call.request)
        template = request.template if request.HasField("template") else None
        try:
            launch = definition.registered_launch(request.worker, request.job, template)
            self._fleet.check_launch(definition, launch, trial.parameters)
        except InvalidArgumentError as error:
            field = _REGISTER_FIELDS.get(error.field, error.field.removeprefix("run."))
            raise InvalidArgumentError(error.problem, field) from None
        with self._ledger.change(request.study, call.request, uid=study.uid) as change:
            trial = trials.steer(change, request.trial, request.run, launch)
            # The job runs already, so it waits for no slot.
            launching.start(change, trial, Place(self._fleet.members[request.worker]))
            reply = answer(change, pb.RegisterRunResponse(trial=views.trial(change.study, trial)))
        self._driver.attend_trial(trial)
        return reply

    def ReportMetrics(self, request: pb.ReportMetricsRequest, call: Call) -> pb.ReportMetricsResponse:
        reports = _reports(request.reports)
        with self._ledger.change(request.study, call.request, uid=request.study_uid) as change:
            trial = trials.report(change, request.trial, request.run, reports)
            reply = pb.ReportMetricsResponse(should_stop=trial.ended, trial=views.trial(change.study, trial))
            return answer(change, reply)

    def CompleteTrial(self, request: pb.CompleteTrialRequest, call: Call) -> pb.CompleteTrialResponse:
        if (state := _ENDINGS.get(request.state)) is None:
            raise InvalidArgumentError("must be succeeded, failed or infeasible", "state")
        with self._ledger.change(request.study, call.request, uid=request.study_uid) as change:
            trial = trials.complete(
                change, request.trial, request.run, dict(request.metrics), state, request.message, by_job=call.by_job
            )
            return answer(change, pb.CompleteTrialResponse(trial=views.trial(change.study, trial)))

    def StopTrial(self, request: pb.StopTrialRequest, call: Call) -> pb.StopTrialResponse:
        with self._ledger.change(request.study, call.request, uid=request.study_uid) as change:
            return answer(
                change, pb.StopTrialResponse(trial=views.trial(change.study, trials.stop(change, request.trial)))
            )

    def RetryTrial(self, request: pb.RetryTrialRequest, call: Call) -> pb.RetryTrialResponse:
        with self._ledger.change(request.study, call.request) as change:
            numbers = trials.retry(change, request.trials, failed=request.failed)
            return answer(change, pb.RetryTrialResponse(trials=numbers, study=views.changed_study(change)))

    def GetTrial(self, request: pb.GetTrialRequest, call: Call) -> pb.GetTrialResponse:
        with self._ledger.database.read() as tx:
            study, trial = self._ledger.find_trial(tx, request.study, request.trial, request.study_uid)
            on_workers = runs.of_trial(tx, study.id, trial.number)
        if request.drive:
            self._driver.attend_trial(trial)
        return pb.GetTrialResponse(trial=views.trial(study, trial), runs=map(views.run, on_workers))

    def ListTrials(self, request: pb.ListTrialsRequest, call: Call) -> pb.ListTrialsResponse:
        size, (after,) = paging.page_size(request.page_size), paging.decode(request.page_token, 0)
        if not _STATES.keys() >= set(request.states):
            raise InvalidArgumentError("holds a value that is no trial state", "states")
        with self._ledger.database.read() as tx:
            study, _ = self._ledger.find(tx, request.study)
            found = stored_trials.page(tx, study.id, [_STATES[state] for state in request.states], after, size + 1)
        page, last = paging.fill(found, size, lambda trial: views.trial(study, trial))
        return pb.ListTrialsResponse(trials=page, next_page_token=paging.encode(last.number) if last else "")

    def ListBestTrials(self, request: pb.ListBestTrialsRequest, call: Call) -> pb.ListBestTrialsResponse:
        size, (offset,) = paging.page_size(request.page_size), paging.decode(request.page_token, 0)
        with self._ledger.database.read() as tx:
            study, _ = self._ledger.find(tx, request.study)
            numbers = [Entry(*row).number for row in study.front[offset : offset + size + 1]]
            found = stored_trials.numbered(tx, study.id, numbers)
        page, last = paging.fill(found, size, lambda trial: views.trial(study, trial))
        return pb.ListBestTrialsResponse(trials=page, next_page_token=paging.encode(offset + len(page)) if last else "")

    def GetMetrics(self, request: pb.GetMetricsRequest, call: Call) -> pb.GetMetricsResponse:
        size = paging.page_size(request.page_size, 1000, 10000)
        after = paging.decode(request.page_token, -1, "", -math.inf)
        with self._ledger.database.read() as tx:
            study, trial = self._ledger.find_trial(tx, request.study, request.trial)
            found = points.page(
                tx, study.id, trial.number, metric=request.metric, run=request.run, after=after, limit=size + 1
            )
        page, last = paging.fill(found, size, views.point)
        token = paging.encode(last.run, last.metric, last.step) if last else ""
        return pb.GetMetricsResponse(points=page, next_page_token=token)
