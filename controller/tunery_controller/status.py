"""A StudyJob's status, and the Events that tell how it changed. Pure."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tunery import StudyStatus, Trial
from tunery.analysis.estimates import expected, with_error
from tunery_controller.studyjob import StudyJob
from tunery_workers.kubernetes.objects.fields import Json, condition

_PROGRESS = ("Running", "Suspended", "Succeeded", "Failed")
_CONDITION_OF = {"active": "Running", "paused": "Suspended", "succeeded": "Succeeded", "failed": "Failed"}
MAX_MESSAGE = 1000


class Note(NamedTuple):
    """What a condition or an Event says."""

    reason: str
    message: str = ""
    is_bad: bool = False


ACCEPTED = Note("Accepted")


def of_study(job: StudyJob, study: StudyStatus, best: Trial | None, waiting: str, acceptance: Note, now: str) -> Json:
    """`waiting` is what keeps a trial from starting."""
    reason = "".join(word.title() for word in (study.limit or study.state).split("_"))
    message = "spec.suspend is true" if job.suspended and study.state == "paused" else study.message or waiting
    true_kind = _CONDITION_OF.get(study.state) or ("Suspended" if job.suspended else "")
    conditions = {
        kind: (kind == true_kind, Note(reason, message if true_kind in (kind, "") else "")) for kind in _PROGRESS
    }
    abandoned = {"abandoned": study.abandoned} if study.abandoned else {}
    status = {"study": study.name, "studyUID": study.uid, "trials": study.counts | abandoned}
    if best:
        status["bestTrial"] = _best_trial(best, study.objectives)
    return status | _conditions(job, acceptance, conditions, now)


def _best_trial(best: Trial, objectives: list[str]) -> Json:
    results = {
        name: with_error(best.estimate[name]) if name in best.estimate else f"{expected(best, name):.6g}"
        for name in objectives
    }
    return {
        "number": best.number,
        "result": " ".join(f"{name}={text}" for name, text in results.items()),
        "parameters": best.parameters,
        "metrics": _numbers(best.metrics),
        "seed": best.seed,
        "estimate": {name: _numbers(vars(estimate)) for name, estimate in best.estimate.items()},
    }


def _numbers(values: Mapping[str, float | None]) -> Json:
    """JSON has no NaN, and the API server would drop a null."""
    known = {name: value for name, value in values.items() if value is not None}
    return {name: value if math.isfinite(value) else json.dumps(value) for name, value in known.items()}


def without_study(job: StudyJob, why: Note, acceptance: Note, now: str) -> Json:
    """It has failed, so that nobody waits for it in vain."""
    conditions = {kind: (kind == "Failed", why if kind == "Failed" else Note(why.reason)) for kind in _PROGRESS}
    return job.status | _conditions(job, acceptance, conditions, now)


def without_manager(job: StudyJob, problem: str, now: str) -> Json:
    """While the manager cannot be reached, a condition is `Unknown`, since the study may be running well."""
    kept = {each["type"]: each for each in job.status.get("conditions", [])}
    kind = "Running" if job.status.get("observedGeneration") == job.generation else "Accepted"
    if kind == "Running" and has_ended(job.body):
        return job.status
    unknown = _condition(job, kind, "Unknown", Note("ManagerUnavailable", problem), now)
    return job.status | {"conditions": list((kept | {kind: unknown}).values())}


def has_ended(body: Json) -> bool:
    return condition(body, "Succeeded", "Failed") is not None


def refusal(job: StudyJob) -> Note | None:
    """Why the present spec was refused, if it was."""
    for each in job.status.get("conditions", []):
        if (each["type"], each["status"], each.get("observedGeneration")) == ("Accepted", "False", job.generation):
            return Note(each["reason"], each.get("message", ""), is_bad=True)
    return None


def events_between(old: Json, new: Json) -> Iterator[Note]:
    before = {each["type"]: each for each in old.get("conditions", [])}
    is_accepted = condition({"status": new}, "Accepted")
    if new.get("bestTrial") and new["bestTrial"]["number"] != old.get("bestTrial", {}).get("number"):
        yield Note("NewBest", "trial {number}: {result}".format(**new["bestTrial"]))
    for each in new.get("conditions", []):
        kind, was = each["type"], before.get(each["type"], {})
        if kind == "Accepted" and each["status"] == "False" and each["message"] != was.get("message"):
            yield Note(each["reason"], each["message"], is_bad=True)
        elif kind != "Accepted" and each["status"] == "True" and was.get("status") != "True" and is_accepted:
            yield Note(kind, each["message"] or f"the study is {kind.lower()}", is_bad=kind == "Failed")


def _conditions(job: StudyJob, acceptance: Note, others: dict[str, tuple[bool, Note]], now: str) -> Json:
    # `kubectl get` prints the first that is true.
    every = {**others, "Accepted": (not acceptance.is_bad, acceptance)}
    conditions = [_condition(job, kind, str(is_true), note, now) for kind, (is_true, note) in every.items()]
    return {"observedGeneration": job.generation, "conditions": conditions}


def _condition(job: StudyJob, kind: str, value: str, note: Note, now: str) -> Json:
    same = [each for each in job.status.get("conditions", []) if (each["type"], each["status"]) == (kind, value)]
    return {
        "type": kind,
        "status": value,
        "reason": note.reason,
        "message": note.message[:MAX_MESSAGE],
        "observedGeneration": job.generation,
        "lastTransitionTime": same[0]["lastTransitionTime"] if same else now,
    }
