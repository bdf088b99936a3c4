"""The methods of `ManagerService` that act on studies."""

import time
from contextlib import suppress

from tunery.errors import NotFoundError
from tunery.v1 import manager_pb2 as pb
from tunery.v1.resources_pb2 import Study
from tunery.v1.spec_pb2 import StudySpec
from tunery.values import encode_map, within_depth
from tunery_server.api.methods import pagination, views
from tunery_server.api.methods.call import Call, answer, check_queue
from tunery_server.execution import gc
from tunery_server.execution.driver import Driver
from tunery_server.execution.pool import preflight
from tunery_server.execution.pool.registry import WorkerPool
from tunery_server.notifications.notifiers import Notifiers
from tunery_server.store import runs, studies
from tunery_server.store.engine import database
from tunery_server.studies import lifecycle
from tunery_server.studies.repository import Repository
from tunery_server.studies.spec.definition import Definition
from tunery_server.studies.transaction import StudyTransaction
from tunery_server.studies.trials import repeats, run_names
from tunery_server.studies.update import Edit, Editor
from tunery_server.tracking.trackers import Trackers
from tunery_workers import WorkerError

DELETE_PATIENCE = 15.0
_NEVER_UPLOADED = "0" * 64


class StudyMethods:
    def __init__(
        self, repository: Repository, pool: WorkerPool, driver: Driver, trackers: Trackers, notifiers: Notifiers
    ) -> None:
        self._repository = repository
        self._pool = pool
        self._driver = driver
        self._trackers = trackers
        self._notifiers = notifiers

    def CreateStudy(self, request: pb.CreateStudyRequest, call: Call) -> pb.CreateStudyResponse:
        def reply(edit: Edit) -> pb.CreateStudyResponse:
            study = views.changed_study(edit.transaction)
            return answer(
                edit.transaction, pb.CreateStudyResponse(study=study, created=edit.created, warnings=edit.warnings)
            )

        return self._editor(call).create(request.spec, request.source, call.request, reply)

    def ApplyStudy(self, request: pb.ApplyStudyRequest, call: Call) -> pb.ApplyStudyResponse:
        def reply(edit: Edit) -> pb.ApplyStudyResponse:
            check_queue(edit.transaction, call.caller)
            if request.pause:
                # The change may have lifted the limit that ended it.
                edit.transaction.settle()
                lifecycle.pause(edit.transaction, interrupt=False)
            response = pb.ApplyStudyResponse(
                study=views.changed_study(edit.transaction),
                created=edit.created,
                changes=edit.changes,
                warnings=edit.warnings,
            )
            return answer(edit.transaction, response)

        applied = self._editor(call).apply(request.spec, request.source, request.take_over, call.request, reply)
        applied.warnings.extend(self._trim_outputs(applied.study))
        return applied

    def UpdateStudy(self, request: pb.UpdateStudyRequest, call: Call) -> pb.UpdateStudyResponse:
        def reply(edit: Edit) -> pb.UpdateStudyResponse:
            check_queue(edit.transaction, call.caller)
            study = views.changed_study(edit.transaction)
            return answer(
                edit.transaction, pb.UpdateStudyResponse(study=study, changes=edit.changes, warnings=edit.warnings)
            )

        paths = request.update_mask.paths
        updated = self._editor(call).update(request.study, request.spec, paths, request.revision, call.request, reply)
        updated.warnings.extend(self._trim_outputs(updated.study))
        return updated

    def PreviewStudy(self, request: pb.PreviewStudyRequest, call: Call) -> pb.PreviewStudyResponse:
        call.caller.check_spec(request.spec)
        run = request.spec.run
        if run.HasField("snapshot"):
            run.ClearField("snapshot")
        if run.directory_digest and not self._pool.directories.has(run.directory_digest, call.caller.confined_to):
            run.directory_digest = _NEVER_UPLOADED
        self._trackers.check(request.spec.track)
        definition = Definition(request.spec)
        about_notifiers = self._notifiers.check(definition.spec.notify)
        preview = preflight.preview_study(self._pool, definition)
        requests = {worker: within_depth(request) for worker, request in preview.requests.items()}
        return pb.PreviewStudyResponse(
            parameters=encode_map(preview.parameters),
            requests=encode_map(requests),
            warnings=definition.warnings + preview.warnings + about_notifiers,
        )

    def GetStudy(self, request: pb.GetStudyRequest, call: Call) -> pb.GetStudyResponse:
        with self._repository.database.read() as tx:
            study, now = self._repository.find(tx, request.study)
            definition = self._repository.definition(tx, study)
        view = views.study_for_job(study, definition) if call.by_job else views.study(study, definition, now)
        return pb.GetStudyResponse(study=view)

    def ListStudies(self, request: pb.ListStudiesRequest, call: Call) -> pb.ListStudiesResponse:
        size, (after,) = pagination.page_size(request.page_size), pagination.decode(request.page_token, 0)
        with self._repository.database.read() as tx:
            now, found = database.now(tx), studies.page(tx, after, size + 1)
            page, last = pagination.fill(found, size, lambda s: views.study(s, self._repository.definition(tx, s), now))
        return pb.ListStudiesResponse(studies=page, next_page_token=pagination.encode(last.id) if last else "")

    def PauseStudy(self, request: pb.PauseStudyRequest, call: Call) -> pb.PauseStudyResponse:
        with self._repository.transaction(request.study, call.request) as transaction:
            interrupted = lifecycle.pause(transaction, interrupt=request.interrupt)
            return answer(
                transaction, pb.PauseStudyResponse(study=views.changed_study(transaction), interrupted=interrupted)
            )

    def ResumeStudy(self, request: pb.ResumeStudyRequest, call: Call) -> pb.ResumeStudyResponse:
        with self._repository.transaction(request.study, call.request) as transaction:
            lifecycle.resume(transaction, keep_stopped=request.keep_stopped)
            check_queue(transaction, call.caller)
            return answer(transaction, pb.ResumeStudyResponse(study=views.changed_study(transaction)))

    def ConfirmStudy(self, request: pb.ConfirmStudyRequest, call: Call) -> pb.ConfirmStudyResponse:
        with self._repository.transaction(request.study, call.request) as transaction:
            queued = repeats.confirm(transaction, request.top, request.repeats)
            check_queue(transaction, call.caller)
            return answer(transaction, pb.ConfirmStudyResponse(trials=queued, study=views.changed_study(transaction)))

    def StopStudy(self, request: pb.StopStudyRequest, call: Call) -> pb.StopStudyResponse:
        with self._repository.transaction(request.study, call.request) as transaction:
            lifecycle.stop(transaction, request.reason)
            return answer(transaction, pb.StopStudyResponse(study=views.changed_study(transaction)))

    def DeleteStudy(self, request: pb.DeleteStudyRequest, call: Call) -> pb.DeleteStudyResponse:
        with self._repository.transaction(request.study, call.request, deletes=True) as transaction:
            lifecycle.delete(transaction, shared_outputs=request.shared_outputs)
            warnings = _what_stays(transaction)
            answer(transaction, pb.DeleteStudyResponse(unfinished=True, warnings=warnings))
        study_id, deadline = transaction.study.id, time.monotonic() + DELETE_PATIENCE
        self._driver.drive_study(study_id)
        with suppress(NotFoundError), self._repository.watch(study_id) as changed:
            while time.monotonic() < deadline and call.is_active():
                changed.clear()
                with self._repository.database.read() as tx:
                    study, _ = self._repository.find(tx, study_id)
                if study.driver is None and not self._driver.can_drive(study):
                    break
                changed.wait(0.25)
            return pb.DeleteStudyResponse(unfinished=True, warnings=warnings)
        return pb.DeleteStudyResponse(unfinished=False, warnings=warnings)

    def _editor(self, call: Call) -> Editor:
        def permit(spec: StudySpec) -> None:
            call.caller.check_spec(spec)
            if call.caller.confined_to:
                self._pool.directories.check_upload(spec.run, call.caller.confined_to)

        def check(definition: Definition) -> list[str]:
            self._trackers.check(definition.spec.track)
            about_notifiers = self._notifiers.check(definition.spec.notify)
            return definition.warnings + preflight.check_study(self._pool, definition) + about_notifiers

        return Editor(self._repository, check, self._pool.pin, call.caller.name, permit)

    def _trim_outputs(self, study: Study) -> list[str]:
        """Returns warnings. A study with a job is left to its driver, which trims whenever one ends."""
        if study.spec.run.HasField("keep_outputs") and not study.jobs:
            try:
                with self._repository.database.read() as tx:
                    found, _ = self._repository.find(tx, study.name, uid=study.uid)
                gc.trim_outputs(self._repository, self._pool, found.id)
            except (NotFoundError, WorkerError) as error:
                return [f"outputs beyond keep_outputs are left: {error}"]
        return []


def _what_stays(transaction: StudyTransaction) -> list[str]:
    """Of a deleted study."""
    study = transaction.study
    if study.original_scope:
        return ["its jobs and outputs stay, as the original's"]
    if study.shared_trials is None or not runs.workers_used(transaction.sql, study.id):
        return []
    folder = run_names.folder_name(transaction.definition.spec.name, study.uid)
    remedy = "deleting an import of the study with --shared-outputs removes it"
    return [f"its folder `{folder}` stays on the workers, with the outputs that it shares through an export; {remedy}"]
