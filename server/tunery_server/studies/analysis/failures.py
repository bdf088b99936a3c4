"""Groups a study's failed trials by cause, and finds where each group lies. Pure."""

import re

from tunery.v1 import manager_pb2 as pb
from tunery.values import brief
from tunery_server.search import Point
from tunery_server.store.records import Fault, TrialRecord, TrialState
from tunery_server.studies.analysis.sample import FAILED, LEAST_RESULTS, Sample

MOST_GROUPS = 5
# The exit code tells causes apart. Sizes, addresses, paths and times differ between trials of one cause.
_VARIABLE = re.compile(r"(exit code -?\d+)|\S*/\S+|\b(?:nan|inf)\b|[\w.+-]*\d[\w.+-]*(?: ?(?:[KMGT]i?B|bytes))?")
_TELLING_LENGTH = 100


def failure_groups(sample: Sample) -> list[pb.FailureGroup]:
    groups: dict[tuple[str, bool, str], list[TrialRecord]] = {}
    for trial in sample.failed:
        cause = _VARIABLE.sub(lambda match: match[1] or "#", trial.message[: 4 * _TELLING_LENGTH])
        groups.setdefault((trial.state, trial.fault == Fault.PLATFORM, cause[:_TELLING_LENGTH]), []).append(trial)
    return [_group(sample, group) for group in sorted(groups.values(), key=len, reverse=True)[:MOST_GROUPS]]


def _group(sample: Sample, failed: list[TrialRecord]) -> pb.FailureGroup:
    first = failed[0]
    group = pb.FailureGroup(
        message=first.message,
        infeasible=first.state == TrialState.INFEASIBLE,
        trials=[trial.number for trial in failed],
        platform=first.fault == Fault.PLATFORM,
    )
    # A trial of other code, or one that failed in another way, does not show whether this would have happened to it.
    revisions = {trial.revision for trial in failed}
    is_same_code = revisions <= {trial.revision for trial in sample.comparable}
    peers = sample.comparable if is_same_code else [trial for trial in sample.ended if trial.revision in revisions]
    others, sampled = [trial for trial in peers if trial.state not in FAILED], {trial.number for trial in sample.ended}
    tried = others + [trial for trial in failed if trial.number in sampled]
    # A point counts once, or its repeats would pass for a cluster.
    points: dict[int, tuple[Point, bool]] = {
        trial.first_trial: (trial.parameters, trial.state in FAILED) for trial in tried
    }
    if group.platform or len(points) < LEAST_RESULTS or len(failed) == 1 or not others:
        return group
    from tunery_server.search.analysis.failure_regions import failure_region  # SciPy is slow to load.

    if region := failure_region(sample.definition.space, *zip(*points.values(), strict=True)):
        hits, misses = (
            sum(all(each.holds(trial.parameters) for each in region) for trial in some) for some in (failed, others)
        )
        scale = 1 if sample.is_whole else (sample.study.total - len(sample.failed)) / len(others)
        group.region.extend(f"{name} {operator} {brief(value)}" for name, operator, value in region)
        group.failed_in_region, group.tried_in_region = hits, hits + round(scale * misses)
    return group
