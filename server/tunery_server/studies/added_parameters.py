"""Gives a study's trials the parameters that it has gained. Their defaults are what those trials ran with."""

from collections.abc import Mapping
from typing import Any

from tunery_server.search import Point, Space, point_key
from tunery_server.store.records import TrialState
from tunery_server.studies.results import deviations
from tunery_server.studies.spec.definition import Definition
from tunery_server.studies.transaction import StudyTransaction


def fill_in(transaction: StudyTransaction, old: Definition) -> list[str]:
    """Returns what it changed, a line for each parameter."""
    space = transaction.definition.space
    defaults = {name: space.defaults[name] for name in sorted(space.dimensions.keys() - old.space.dimensions.keys())}
    if not defaults:
        return []
    filled = dict.fromkeys(defaults, 0)
    for trial in transaction.in_states(*TrialState):
        gained = _active(space, deviations.searched(space, trial), defaults)
        if not gained:
            continue
        if trial.suggested:
            trial.suggested = dict(sorted((trial.suggested | _active(space, trial.suggested, defaults)).items()))
        trial.parameters = dict(sorted((trial.parameters | gained).items()))
        if not trial.abandoned:
            trial.point = point_key(deviations.searched(space, trial))
        for name in gained:
            filled[name] += 1
    transaction.study.corrections += 1
    transaction.save()
    return [f"earlier trials that take the default of `{name}`: {count}" for name, count in filled.items() if count]


def _active(space: Space, point: Point, defaults: Mapping[str, Any]) -> Point:
    """Those of the defaults that the point lacks, and under whose conditions it lies."""
    values = {**defaults, **point}
    active = space.build(lambda name, _: values.get(name))
    return {name: value for name, value in defaults.items() if name in active and name not in point}
