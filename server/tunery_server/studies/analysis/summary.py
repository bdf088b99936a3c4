"""Gathers the facts of a study's summary."""

from typing import TYPE_CHECKING

from tunery.v1 import manager_pb2 as pb
from tunery.v1 import resources_pb2
from tunery_server.search import Observation, Point
from tunery_server.search.estimates import Estimate
from tunery_server.store import pareto_front
from tunery_server.studies.analysis import gain
from tunery_server.studies.analysis.failures import failure_groups
from tunery_server.studies.analysis.importance import Importance
from tunery_server.studies.analysis.sample import LEAST_RESULTS, Sample
from tunery_server.studies.analysis.savings import stopping_savings
from tunery_server.studies.analysis.widening import widened
from tunery_server.studies.repository import Repository
from tunery_server.studies.spec.definition import Definition

if TYPE_CHECKING:
    from tunery_server.search.analysis.assessment import Assessment


def summarise(repository: Repository, sample: Sample, importance: Importance) -> pb.Summary:
    seen = sample.observations(repository)
    with repository.database.read() as tx:
        pareto_size = len(pareto_front.numbers(tx, sample.study.id))
    summary = pb.Summary(
        trials=len(seen),
        expected=_shown(sample, gain.expected_of_best(sample)),
        gain=gain.over_defaults(sample),
        importance=importance.shares,
        r_squared=importance.r_squared,
        matter=importance.certain,
        savings=stopping_savings(repository, sample, seen),
        failures=failure_groups(sample),
        pareto_size=pareto_size,
        caveats=_caveats(sample),
    )
    _add_claims_of_the_model(summary, sample, seen)
    if sample.study.exhausted and not summary.at_bounds:
        summary.more_trials = pb.MORE_TRIALS_UNLIKELY
    return summary


def _add_claims_of_the_model(summary: pb.Summary, sample: Sample, seen: list[Observation]) -> None:
    definition, best, noise = sample.definition, sample.best, sample.noise(0)
    results = sample.results(seen, 0)
    if not best or len(results) < LEAST_RESULTS or definition.algorithm.has_parents:
        return
    if not (winner := next((each for each in results if each.number == best.first_trial), None)):
        summary.caveats.append("The best trial lies outside the search space as it is now, so no range is judged.")
        return
    # SciPy takes a while to load.
    from tunery_server.search import model_noise
    from tunery_server.search.analysis.assessment import assess

    defaults = next((each for each in results if each.number == summary.gain.trial), None)
    inside = [trial for trial in seen if definition.space.contains(trial.point)]
    failures = [trial.point for trial in inside if trial.failed]
    if not (found := assess(definition.space, results, winner, noise.std, defaults, failures)):
        return
    _add_advice(summary, definition, found, [trial.point for trial in inside])
    if noise.std is not None:
        return
    if predicted := next(iter(model_noise.predict(definition.space, seen, best.number)), None):
        summary.expected.CopyFrom(_shown(sample, predicted) or resources_pb2.Estimate())
    if summary.gain.HasField("mean") and found.gain:
        if predicted:
            summary.gain.mean = definition.objectives[0].loss(summary.gain.value) - predicted.mean
        summary.gain.error = found.gain.error
        summary.gain.beyond_noise = found.gain.is_sure and summary.gain.mean > 0


def _add_advice(summary: pb.Summary, definition: Definition, found: "Assessment", points: list[Point]) -> None:
    from tunery_server.search.analysis.bounds import count_on_bound

    summary.margin = found.margin
    # A parameter may be needed for another objective or a constraint, of which the model knows nothing.
    is_whole_story = len(definition.objectives) == 1 and not definition.bounds
    if is_whole_story:
        summary.stay_at_default.extend(found.stay_at_default)
        summary.any_value.extend(found.any_value)
    for name, side, is_too_narrow in found.at_bounds:
        if line := widened(name, definition.spec.parameters[name], side):
            count = count_on_bound(definition.space.dimensions[name], name, side, points)
            bound = pb.AtBound(parameter=name, side=side, trials=count, widened=line)
            (summary.at_bounds if is_too_narrow else summary.crowded).append(bound)
    if summary.at_bounds or (found.more_trials_help and is_whole_story):
        summary.more_trials = pb.MORE_TRIALS_LIKELY
    elif found.more_trials_help is False and len(definition.objectives) == 1 and not _may_be_narrow(summary):
        summary.more_trials = pb.MORE_TRIALS_UNLIKELY


def _may_be_narrow(summary: pb.Summary) -> bool:
    """Whether trials crowd on the bound of a parameter that is not known to be harmless."""
    harmless = {*summary.stay_at_default, *summary.any_value} - {*summary.matter}
    return any(bound.parameter not in harmless for bound in summary.crowded)


def _shown(sample: Sample, of_loss: Estimate | None) -> resources_pb2.Estimate | None:
    if not of_loss or of_loss.error is None:
        return None
    mean = sample.definition.objectives[0].loss(of_loss.mean)
    return resources_pb2.Estimate(mean=mean, error=of_loss.error, count=of_loss.count)


def _caveats(sample: Sample) -> list[str]:
    objectives = sample.definition.objectives
    caveats = [f"Of the objectives, this is about `{objectives[0].metric}` alone."] * (len(objectives) > 1)
    kept = {trial.number for trial in sample.comparable}
    if count := sum(trial.loss is not None and trial.number not in kept for trial in sample.ended):
        others = f"{count:,} trials that ran" if count > 1 else "1 trial that ran"
        caveats.append(f"This leaves out {others} other code or another command than the best trial.")
    if not sample.is_whole:
        caveats.append(f"This rests on a sample of {len(sample.ended):,} of the {sample.study.total:,} trials.")
    return caveats
