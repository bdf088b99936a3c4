"""Optuna's TPE sampler, over our spaces and trials. Importing this module loads Optuna and NumPy."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import TPESampler
from optuna.storages import InMemoryStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState, create_trial

from tunery_server.search.algorithm import Observation
from tunery_server.search.dimensions import Continuous, Dimension, Listed, Stepped
from tunery_server.search.points import Point
from tunery_server.search.space import Space

# Optuna integrates its kernels over each step, which loses its digits where the steps are very fine.
_MAX_STEPS = 100_000


class _Axis(NamedTuple):
    """Optuna sees only indices and the unit interval: it takes 1 for true, and overflows on wide ranges."""

    distribution: BaseDistribution
    encode: Callable[[Any], float]
    decode: Callable[[Any], Any]


def _axis(dimension: Dimension) -> _Axis:
    if isinstance(dimension, Listed):
        count = dimension.count
        distribution = IntDistribution(0, count - 1) if dimension.ordered else CategoricalDistribution(range(count))
        return _Axis(distribution, dimension.index_of, dimension.at)
    if isinstance(dimension, Stepped) and dimension.offset + dimension.count <= _MAX_STEPS:
        first = max(round(dimension.offset), 1)
        return _Axis(
            IntDistribution(first, first + dimension.count - 1, log=dimension.log),
            lambda value: first + dimension.index_of(value),
            lambda place: dimension.at(place - first),
        )
    assert isinstance(dimension, Continuous | Stepped)
    return _Axis(FloatDistribution(0, 1), dimension.to_unit, dimension.from_unit)


class _Storage(InMemoryStorage):
    """One study, whose trials we set. Optuna's own storage can neither forget a trial nor reopen one, and it logs."""

    def __init__(self, objectives: int) -> None:
        super().__init__()
        self.objectives = objectives
        self.trials: list[FrozenTrial] = []

    def get_study_id_from_name(self, study_name: str) -> int:
        return 0

    def get_study_directions(self, study_id: int) -> list[StudyDirection]:
        return [StudyDirection.MINIMIZE] * self.objectives

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        return [trial for trial in self.trials if states is None or trial.state in states]

    def set_trial_system_attr(self, trial_id: int, key: str, value: Any) -> None:
        """The sampler leaves notes for other processes, and there are none."""


class TpeModel:
    """Keeps the trials in Optuna's form, and converts only those that changed. Not thread-safe."""

    def __init__(self, space: Space, objectives: int) -> None:
        self._space = space
        self._axes = {name: _axis(dimension) for name, dimension in space.dimensions.items() if dimension.count > 1}
        self._storage = _Storage(objectives)
        self._converted: dict[int, tuple[Observation, FrozenTrial]] = {}
        # Parameters under one condition are active together, so they are modelled together. With several objectives
        # each is modelled alone, as Optuna does by default.
        groups: dict[object, dict[str, BaseDistribution]] = {}
        self._groups = {}
        for name, axis in self._axes.items():
            key = tuple(space.conditions[name].items()) if objectives == 1 else name
            self._groups[name] = groups.setdefault(key, {})
            self._groups[name][name] = axis.distribution

    def propose(self, trials: Mapping[int, Observation], chosen: Sequence[Point], seed: int) -> Point:
        """`trials` and `chosen` lie in the space. A trial that is the same object as last time has not changed."""
        self._update(trials, chosen)
        sampler = TPESampler(n_startup_trials=0, multivariate=True, constant_liar=True, seed=seed)
        study = Study("tunery", self._storage, sampler)
        asking = create_trial(state=TrialState.RUNNING)
        drawn: dict[str, Any] = {}

        def choose(name: str, dimension: Dimension) -> Any:
            if name not in self._axes:
                return dimension.at(0)
            if name not in drawn:
                drawn.update(sampler.sample_relative(study, asking, self._groups[name]))
            return self._axes[name].decode(drawn[name])

        with np.errstate(all="ignore"):
            return self._space.build(choose)

    def _update(self, trials: Mapping[int, Observation], chosen: Sequence[Point]) -> None:
        before, self._converted = self._converted, {}
        for number, trial in sorted(trials.items()):
            if number in before and before[number][0] is trial:
                self._converted[number] = before[number]
            elif trial.pending or trial.losses is not None:
                self._converted[number] = trial, self._convert(trial.point, None if trial.pending else trial.losses)
        self._storage.trials = [frozen for _, frozen in self._converted.values()]
        self._storage.trials += [self._convert(point, None) for point in chosen]
        for place, frozen in enumerate(self._storage.trials):
            frozen.number = place

    def _convert(self, point: Point, losses: tuple[float, ...] | None) -> FrozenTrial:
        axes = {name: self._axes[name] for name in point if name in self._axes}
        return create_trial(
            state=TrialState.RUNNING if losses is None else TrialState.COMPLETE,
            values=losses,
            params={name: axis.encode(point[name]) for name, axis in axes.items()},
            distributions={name: axis.distribution for name, axis in axes.items()},
        )
