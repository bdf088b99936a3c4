"""Decides when a spec that does not name `repeats` has `repeats: auto`. Pure."""

from tunery.v1.spec_pb2 import StudySpec
from tunery.values import encode
from tunery_server.studies.spec import diff

LEAST_TRIALS = 20


def for_new_study(spec: StudySpec) -> StudySpec:
    """Of a spec in normal form."""
    budget = spec.budget
    if budget.max_trials:
        has_budget = budget.max_trials >= LEAST_TRIALS and budget.max_trials > budget.parallel
    else:
        has_budget = budget.HasField("max_cost") or budget.HasField("max_duration")
    if spec.HasField("repeats") or not (has_budget and _may_race(spec)):
        return spec
    return diff.merged(spec, StudySpec(repeats=encode("auto")), ["repeats"])


def for_revision(spec: StudySpec, current: StudySpec, applied: StudySpec, *, is_given: bool) -> StudySpec:
    """A default that the study got lasts for as long as it has `run` and the algorithm `auto`.

    `applied` is its file as last applied. `is_given` says whether this change itself names `repeats`.
    """
    is_default = current.repeats == encode("auto") and not applied.HasField("repeats") and _may_race(current)
    if is_given or not is_default:
        return spec
    return diff.merged(spec, current if _may_race(spec) else StudySpec(), ["repeats"])


def _may_race(spec: StudySpec) -> bool:
    return spec.HasField("run") and spec.algorithm.name.lower() in ("", "auto") and not spec.algorithm.service
