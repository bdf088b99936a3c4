"""Sets studies side by side."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tunery.analysis.estimates import with_error
from tunery.errors import field_path
from tunery.replies import Estimate as ShownEstimate
from tunery.studyfile.writer import to_dict
from tunery.v1 import manager_pb2 as pb
from tunery.v1.spec_pb2 import StudySpec
from tunery.values import canonical
from tunery_server.search.estimates import Estimate, NoiseModel
from tunery_server.store import trials
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import StudyRecord, TrialRecord
from tunery_server.studies.analysis.flow_yaml import flow_yaml
from tunery_server.studies.analysis.gain import expected_of_best, is_beyond_noise
from tunery_server.studies.analysis.sample import read_sample
from tunery_server.studies.repository import Repository
from tunery_server.studies.results.curves import Objective
from tunery_server.studies.results.pooling import Estimator, pool
from tunery_server.studies.spec.definition import Definition

TRIALS = "trials"
MOST_STEPS = 500
_ABSENT = object()


@dataclass(frozen=True)
class Entry:
    """One study of a comparison."""

    study: StudyRecord
    definition: Definition
    trials: list[TrialRecord]
    """All of them."""
    best: Estimate | None
    """Of its best trial's loss."""

    @property
    def objective(self) -> Objective:
        return self.definition.objectives[0]

    @property
    def estimator(self) -> Estimator:
        return Estimator.load(self.study.noise, self.definition.objectives)

    @property
    def noise(self) -> NoiseModel:
        return self.estimator.models[0]


def read_entry(repository: Repository, tx: Transaction, study: StudyRecord) -> Entry:
    sample = read_sample(repository, tx, study)
    return Entry(study, sample.definition, trials.page(tx, study.id), expected_of_best(sample))


def cost_unit(entries: Sequence[Entry]) -> str:
    units = {entry.definition.cost_metric or "seconds" for entry in entries}
    has_costs = all(entry.study.cost > 0 for entry in entries if entry.best)
    return units.pop() if len(units) == 1 and has_costs else TRIALS


def best_so_far(entry: Entry, unit: str) -> list[tuple[float, float]]:
    """Costs with values. A point counts from its first result on, at the estimate that it has now."""
    if not entry.best:
        return []
    points: dict[int, list[TrialRecord]] = {}
    for trial in entry.trials:
        points.setdefault(trial.first_trial, []).append(trial)
    estimator, steps, spent = entry.estimator, [(0.0, math.inf)], 0.0
    for trial in sorted((each for each in entry.trials if each.ended), key=lambda each: (each.end_time, each.number)):
        spent += (not trial.abandoned) if unit == TRIALS else trial.cost
        if trial.loss is None or not (runs := points.pop(trial.first_trial, None)):
            continue
        point = pool(runs, entry.definition.objectives, entry.definition.bounds)
        estimates = estimator.estimates(point) if point and not point.violation else []
        # The ranking may go by fewer of a point's runs, and has the last word.
        if estimates and (loss := max(estimates[0].mean, entry.best.mean)) < steps[-1][1]:
            steps.append((spent, loss))
    steps = [*steps[1 :: len(steps) // MOST_STEPS + 1], (spent, entry.best.mean)]
    return [(cost, entry.objective.loss(loss)) for cost, loss in steps]


def verdict(entries: Sequence[Entry]) -> Iterator[pb.Statement]:
    rivals: dict[tuple[str, bool], list[tuple[Entry, Estimate]]] = {}
    for entry in entries:
        group = rivals.setdefault((entry.objective.metric, entry.objective.maximize), [])
        name, first = entry.study.name, entries[0].study.name
        if group is not next(iter(rivals.values())):
            text = f"`{name}` has another objective than `{first}`, so their results do not compare."
            yield pb.Statement(topic="caveat", text=text)
        if entry.best:
            group.append((entry, entry.best))
        else:
            yield pb.Statement(topic="caveat", text=f"`{name}` has no finished result to compare.")
    for group in rivals.values():
        if len(group) > 1:
            yield _lead(*sorted(group, key=lambda rival: rival[1].mean)[:2])


def _lead(leader: tuple[Entry, Estimate], second: tuple[Entry, Estimate]) -> pb.Statement:
    (ahead, best), (behind, next_best), objective = leader, second, leader[0].objective

    def shown(estimate: Estimate) -> str:
        return with_error(ShownEstimate(mean=objective.loss(estimate.mean), error=estimate.error, count=estimate.count))

    one, other, lead = f"`{ahead.study.name}`", f"`{behind.study.name}`", next_best.mean - best.mean
    if not lead:
        return pb.Statement(topic="winner", text=f"{one} and {other} tie on `{objective.metric}`, at {shown(best)}.")
    text = f"{one} has the best `{objective.metric}`: {shown(best)}, against {shown(next_best)} for {other}."
    if best.error is None or next_best.error is None:
        unsure = str((ahead if best.error is None else behind).study.name)
        text += f" No point of `{unsure}` has run twice, so that may be luck. To measure its noise:"
        return pb.Statement(topic="winner", text=text, command=["confirm", unsure])
    if error := math.hypot(best.error, next_best.error):
        degrees = sum(entry.noise.degrees for entry in (ahead, behind) if entry.noise.std)
        text += f" The difference is {'beyond' if is_beyond_noise(lead, error, degrees) else 'within'} the noise."
    return pb.Statement(topic="winner", text=text)


def spec_differences(specs: Sequence[StudySpec]) -> list[pb.SpecDifference]:
    forms = [{key: value for key, value in to_dict(spec).items() if key != "name"} for spec in specs]
    return list(_differences((), forms))


def _differences(path: tuple[str, ...], values: Sequence[Any]) -> Iterator[pb.SpecDifference]:
    if all(isinstance(value, dict) for value in values):
        for key in dict.fromkeys(key for value in values for key in value):
            yield from _differences((*path, key), [value.get(key, _ABSENT) for value in values])
    elif len({"" if value is _ABSENT else canonical(value) for value in values}) > 1:
        texts = ["" if value is _ABSENT else flow_yaml(value) for value in values]
        yield pb.SpecDifference(key=field_path(*path), values=texts)
