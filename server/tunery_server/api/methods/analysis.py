"""The methods of `ManagerService` that help a person make sense of a study."""

from dataclasses import replace

from tunery.errors import InvalidArgumentError, PermissionDeniedError
from tunery.v1 import manager_pb2 as pb
from tunery.v1.resources_pb2 import Study, Trial
from tunery_server.api.methods import views
from tunery_server.api.methods.call import Call
from tunery_server.execution.jobs import prelude, rerun
from tunery_server.execution.pool.registry import WorkerPool
from tunery_server.execution.snapshots.differences import differences
from tunery_server.store import environments, points, runs, trials
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import StudyRecord, TrialRecord
from tunery_server.studies import prediction
from tunery_server.studies.analysis import comparison
from tunery_server.studies.analysis.cache import FitCache
from tunery_server.studies.analysis.importance import Importance, importance
from tunery_server.studies.analysis.sample import Sample
from tunery_server.studies.analysis.statements import statements
from tunery_server.studies.analysis.summary import summarise
from tunery_server.studies.repository import Repository
from tunery_server.studies.trials.run_names import folder_name
from tunery_server.templates import config_file

MAX_TRIALS = 200
DEFAULT_POINTS = 500
MAX_POINTS = 10_000
MAX_POINTS_IN_ALL = 200_000
MAX_COMPARED = 8
MAX_CHANGED_FILES = 100


class AnalysisMethods:
    def __init__(self, repository: Repository, pool: WorkerPool) -> None:
        self._repository = repository
        self._pool = pool
        self._importances = FitCache[Importance](repository)
        self._summaries = FitCache[tuple[pb.Summary, str, int]](repository)

    def GetCurves(self, request: pb.GetCurvesRequest, call: Call) -> pb.GetCurvesResponse:
        if len(request.trials) > MAX_TRIALS:
            raise InvalidArgumentError(f"may name {MAX_TRIALS} at most, not {len(request.trials):,}", "trials")
        if request.max_points < 0:
            raise InvalidArgumentError("must not be negative", "max_points")
        reply = pb.GetCurvesResponse()
        with self._repository.database.read() as tx:
            study, _ = self._repository.find(tx, request.study)
            metric = request.metric or self._repository.definition(tx, study).objectives[0].metric
            extents = points.extents(tx, study.id, list(request.trials), metric)
            for extent in extents:
                most = min(request.max_points or DEFAULT_POINTS, MAX_POINTS, MAX_POINTS_IN_ALL // len(extents) or 1)
                curve = reply.curves.add(trial=extent.trial, run=extent.last_run, total=extent.total)
                kept = points.thinned(tx, study.id, metric, extent, most)
                curve.steps.extend(step for step, _ in kept)
                curve.values.extend(value for _, value in kept)
        return reply

    def GetImportance(self, request: pb.GetImportanceRequest, call: Call) -> pb.GetImportanceResponse:
        with self._repository.database.read() as tx:
            study, _ = self._repository.find(tx, request.study)
            metric = request.metric or self._repository.definition(tx, study).objectives[0].metric
        found = self._importance(study, metric)
        return pb.GetImportanceResponse(
            importance=found.shares, trials=found.trials, message=found.message, r_squared=found.r_squared
        )

    def PredictBest(self, request: pb.PredictBestRequest, call: Call) -> pb.PredictBestResponse:
        number, estimates = prediction.of_best(self._repository, request.study)
        shown = {objective.metric: views.estimate(objective, each) for objective, each in estimates.items()}
        return pb.PredictBestResponse(trial=number, estimate=shown)

    def GetSummary(self, request: pb.GetSummaryRequest, call: Call) -> pb.GetSummaryResponse:
        def fit(sample: Sample) -> tuple[pb.Summary, str, int]:
            found = self._importance(sample.study, sample.definition.objectives[0].metric)
            return summarise(self._repository, sample, found), found.message, sample.study.best_trial

        with self._repository.database.read() as tx:
            study, _ = self._repository.find(tx, request.study)
        summary, why_no_importance, best = self._summaries.get(study, fit)
        with self._repository.database.read() as tx:
            study, now = self._repository.find(tx, study.id)
            # A running study may have a newer best trial by now, of which the facts do not hold.
            shown, shown_best = self._with_best(tx, study, now, best)
        reply = pb.GetSummaryResponse(study=shown, best=shown_best, summary=summary)
        reply.statements.extend(list(statements(reply, why_no_importance)))
        return reply

    def CompareStudies(self, request: pb.CompareStudiesRequest, call: Call) -> pb.CompareStudiesResponse:
        names = list(dict.fromkeys(request.studies))
        if not 2 <= len(names) <= MAX_COMPARED:
            raise InvalidArgumentError(f"name 2 to {MAX_COMPARED} different studies, not {len(names):,}", "studies")
        reply, entries, code = pb.CompareStudiesResponse(), [], []
        with self._repository.database.read() as tx:
            for study, now in [self._repository.find(tx, name) for name in names]:
                shown, best = self._with_best(tx, study, now, study.best_trial)
                reply.studies.add(study=shown, best=best)
                entries.append(comparison.read_entry(self._repository, tx, study))
                code.append(self._repository.definition(tx, study, best.revision if best else 0).spec.run)
        reply.cost_unit = comparison.cost_unit(entries)
        for entry, compared in zip(entries, reply.studies, strict=True):
            for cost, value in comparison.best_so_far(entry, reply.cost_unit):
                compared.costs.append(cost)
                compared.values.append(value)
        reply.statements.extend(comparison.verdict(entries))
        reply.spec_differences.extend(comparison.spec_differences([entry.definition.spec for entry in entries]))
        for entry, run in zip(entries[1:], code[1:], strict=True):
            # As with a config file, only its owner and admins may read a study's code.
            may_read = all(call.caller.confined_to in ("", each.study.owner) for each in (entries[0], entry))
            for found in differences(self._pool.directories, code[0], run, with_lines=may_read)[:MAX_CHANGED_FILES]:
                reply.code_differences.add(study=entry.study.name, **found._asdict())
        return reply

    def GetCommand(self, request: pb.GetCommandRequest, call: Call) -> pb.GetCommandResponse:
        again = self._rerun(request.study, request.trial, call)[1]
        return pb.GetCommandResponse(command=rerun.command(replace(again, address=request.address)) if again else "")

    def GetConfig(self, request: pb.GetConfigRequest, call: Call) -> pb.GetConfigResponse:
        trial, again = self._rerun(request.study, request.trial, call)
        if not (again and (name := again.launch.spec.config)):
            return pb.GetConfigResponse(text=config_file.as_yaml(trial.parameters))
        text = config_file.edited(name, again.config, trial.parameters, again.launch.named)
        return pb.GetConfigResponse(name=name, text=text)

    def _importance(self, study: StudyRecord, metric: str) -> Importance:
        return self._importances.get(study, lambda sample: importance(self._repository, sample, metric), metric)

    def _with_best(self, tx: Transaction, study: StudyRecord, now: float, number: int) -> tuple[Study, Trial | None]:
        definition, best = self._repository.definition(tx, study), trials.find(tx, study.id, number)
        shown = views.trial_viewer(tx, study, definition, now, [best])(best) if best else None
        return views.study(study, definition, now), shown

    def _rerun(self, name: str, number: int, call: Call) -> tuple[TrialRecord, rerun.Rerun | None]:
        """With what its latest run had, unless a client ran it."""
        with self._repository.database.read() as tx:
            study, trial = self._repository.find_trial(tx, name, number)
            run = runs.find(tx, study.id, trial.number, trial.run)
            definition = self._repository.definition(tx, study, run.revision if run else 0)
            parent = trials.find(tx, study.id, trial.parent) if trial.parent else None
            python = environments.find(tx, study.id, run.environment) if run and not run.image else None
        if trial.run_spec is None and (definition.launch is None or (run and run.client_launched)):
            return trial, None
        name, launch = definition.spec.name, definition.launch_for(trial.run_spec)
        launch = launch.on(worker := run.worker if run else launch.spec.workers[0])
        spec, member, directories = launch.spec, self._pool.members.get(worker), self._pool.directories
        if spec.config and call.caller.confined_to not in ("", study.owner):
            raise PermissionDeniedError(f"the command holds the file {spec.config}, which is `{study.owner}`'s")
        if spec.config and not (spec.directory_digest or call.caller.is_trusted):
            call.caller.check_run(spec)
        # A trial that has not run yet would be pinned too.
        is_pinned = bool(trial.code) if run else spec.HasField("snapshot") and not spec.workdir
        locate = directories.unpack if spec.config or is_pinned else directories.path
        folder = locate(spec, folder_name(name, study.uid))
        return trial, rerun.Rerun(
            study=name,
            uid=study.uid,
            trial=trial,
            parent=parent,
            launch=launch,
            folder=folder,
            is_pinned=is_pinned,
            config=prelude.read_config(spec, folder),
            interpreter=python.interpreter if python else "",
            lent_python=member.worker.lent_python() if member else "",
        )
