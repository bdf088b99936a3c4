"""Brings a study in line with its StudyJob, and the StudyJob's status in line with the study."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from tunery import Client, Study
from tunery.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
)
from tunery_controller import status
from tunery_controller.status import Note
from tunery_controller.studyjob import STUDY_JOBS, StudyJob, owner_of
from tunery_workers.kubernetes.client.api import KubernetesApi, ignore_status
from tunery_workers.kubernetes.objects.fields import Json, condition
from tunery_workers.kubernetes.objects.resources import EVENTS

log = logging.getLogger(__name__)


class StudyJobReconciler:
    """Every step is safe to repeat."""

    def __init__(self, api: KubernetesApi, cluster: str) -> None:
        self._api, self._cluster = api, cluster

    def reconcile(self, client: Client, job: StudyJob, *, may_retry: bool) -> Json:
        """Returns the StudyJob as it is afterwards. `may_retry` is for a spec that has been refused."""
        accepted, notes = condition(job.body, "Accepted"), list[Note]()
        acceptance, known = status.ACCEPTED, _find(client, job.status.get("study"))
        study = known if known and known.last_status.source == job.source else None
        refusal = status.refusal(job)
        if refusal and not may_retry:
            acceptance = refusal
        elif not accepted or accepted["observedGeneration"] != job.generation:
            try:
                study = self._apply(client, job, study, notes)
            except (InvalidArgumentError, ResourceExhaustedError) as error:
                acceptance = Note("InvalidSpec", str(error), is_bad=True)
            except FailedPreconditionError as error:
                acceptance = Note("NameInUse", str(error), is_bad=True)
            except PermissionDeniedError as error:
                acceptance = Note("NotAllowed", f"the manager refuses the controller's token: {error}", is_bad=True)
        elif study and study.last_status.uid != job.status["studyUID"]:
            study = None
        if study is None:
            # Making it again would silently repeat every trial.
            gone = Note("StudyDeleted", "its study was deleted or taken over; edit the StudyJob to start anew")
            return self._write(
                job, status.without_study(job, acceptance if acceptance.is_bad else gone, acceptance, _now()), notes
            )
        if job.suspended and study.last_status.state == "active":
            study.pause()
        return self._write(job, self._observe(job, study, acceptance, notes), notes)

    def report_manager_unavailable(self, job: StudyJob, problem: str) -> Json:
        return self._write(job, status.without_manager(job, problem, _now()), [])

    def stop_unclaimed(
        self, client: Client, cached: Callable[[str, str], StudyJob | None], is_ours: Callable[[str], bool]
    ) -> None:
        """Needs no finalizer, so it also covers what was deleted while no controller ran."""
        for study in client.list_studies():
            owner = owner_of(study.last_status.source, self._cluster)
            if study.last_status.state.ended or not owner or not is_ours(owner[0]):
                continue
            if not ((job := cached(*owner)) and job.claims(study.name)) and not self._is_claimed(owner, study.name):
                with suppress(NotFoundError):
                    study.stop("its StudyJob was deleted" if job is None else "its StudyJob has moved on")
                    log.info("stopped the study %s, which no StudyJob claims", study.name)

    def _apply(self, client: Client, job: StudyJob, previous: Study | None, notes: list[Note]) -> Study:
        file, take_over = job.study_file(client.list_workers()), False
        if (existing := _find(client, job.study_name)) and existing.last_status.source != job.source:
            owner = owner_of(existing.last_status.source, self._cluster)
            if not owner or self._is_claimed(owner, job.study_name):
                whose = f"the StudyJob `{owner[1]}`" if owner else "someone else"
                raise FailedPreconditionError(
                    f"the study `{job.study_name}` belongs to {whose}; set another `spec.name`"
                )
            take_over = True
        applied = client.apply_study(file, take_over=take_over, pause=job.suspended)
        study = applied.study
        if applied.created:
            notes.append(
                Note("StudyCreated", f"the study `{study.name}` is searched with {study.last_status.algorithm}")
            )
        if applied.changes:
            notes.append(Note("StudyUpdated", "; ".join(applied.changes)))
        notes += [Note("Warning", warning, is_bad=True) for warning in applied.warnings]
        if previous and previous.name != study.name:
            previous.stop("its StudyJob has moved on")
        if not job.suspended and study.last_status.state in ("paused", "stopped"):
            study.resume()
        # A StudyJob that is made anew is a wish to try again: what was mended may be the image.
        if previous is None and study.last_status.state == "failed" and study.last_status.limit != "max_duration":
            study.retry(failed=True)
        return study

    def _observe(self, job: StudyJob, study: Study, acceptance: Note, notes: list[Note]) -> Json:
        now, waiting = study.last_status, ""
        if now.counts["pending"] and now.spec.HasField("run"):
            waiting = next((f"trial {each.number}: {each.message}" for each in study.list_trials("pending")), "")
        if (more := now.counts["failed"] - job.status.get("trials", {}).get("failed", 0)) > 0:
            failed = sorted(study.list_trials("failed"), key=lambda trial: trial.end_time or trial.create_time)
            notes += [
                Note("TrialFailed", f"trial {each.number}: {each.message}", True) for each in failed[-min(more, 5) :]
            ]
        best = study.get_trial(now.best_trial) if now.best_trial else None
        return status.of_study(job, now, best, waiting, acceptance, _now())

    def _is_claimed(self, owner: tuple[str, str], study: str) -> bool:
        """Asks the API server and not the cache, since stopping a study is not undone."""
        body = self._api.find(STUDY_JOBS, *owner)
        return body is not None and StudyJob(body, self._cluster).claims(study)

    def _write(self, job: StudyJob, new: Json, notes: list[Note]) -> Json:
        body = job.body
        if new != job.status:
            # After a conflict the next pass has the newer spec.
            with ignore_status(404, 409):
                body = self._api.call(
                    "PUT", STUDY_JOBS.path(job.namespace, job.name) + "/status", body | {"status": new}
                )
                notes = [*notes, *status.events_between(job.status, new)]
        for note in notes:
            self._record_event(job, note)
        return body

    def _record_event(self, job: StudyJob, note: Note) -> None:
        log.info("%s/%s: %s: %s", job.namespace, job.name, note.reason, note.message)
        about = {"apiVersion": STUDY_JOBS.api_version, "kind": STUDY_JOBS.kind, "uid": job.uid}
        event = {
            "metadata": {"generateName": f"{job.name[:200].rstrip('.')}-", "namespace": job.namespace},
            "involvedObject": about | {"name": job.name, "namespace": job.namespace},
            "type": "Warning" if note.is_bad else "Normal",
            "reason": note.reason,
            "message": note.message[: status.MAX_MESSAGE],
            "source": {"component": "tunery-controller"},
            "firstTimestamp": _now(),
            "lastTimestamp": _now(),
            "count": 1,
        }
        # A namespace that is being deleted takes no more.
        with ignore_status(403, 404):
            self._api.call("POST", EVENTS.path(job.namespace), event)


def _find(client: Client, name: str | None) -> Study | None:
    with suppress(NotFoundError, InvalidArgumentError):
        return client.get_study(name) if name else None
    return None


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
