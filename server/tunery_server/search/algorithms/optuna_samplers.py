"""Optuna's samplers, over our spaces and trials. Importing this module loads Optuna and NumPy."""

import math
import random
import sys
import threading
import warnings
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.exceptions import ExperimentalWarning
from optuna.samplers import NSGAIISampler, TPESampler
from optuna.samplers.nsgaii import SBXCrossover
from optuna.storages import InMemoryStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState, create_trial

from tunery_server.search.history import Observation
from tunery_server.search.space.dimensions import Dimension, Listed, Range, Stepped
from tunery_server.search.space.points import Point
from tunery_server.search.space.space import Space
from tunery_server.search.space.unit_cube import UnitCube

# Optuna integrates its kernels over each step, which loses its digits where the steps are very fine.
_MAX_STEPS = 100_000

# The higher it is, the shorter a mutation's steps are.
_MUTATION_INDEX = 10

# Optuna 4 reads a trial's constraints only if the sampler has a function for them, which is never called here.
_HEED_CONSTRAINTS: dict[str, Any] = {} if hasattr(FrozenTrial, "constraints") else {"constraints_func": lambda _: ()}

# The process has one list of warning filters, which a thread would restore while another relies on it.
_FILTERS = threading.Lock()

_Group = dict[str, BaseDistribution]


class _Encoding(NamedTuple):
    """Optuna sees only indices and the unit interval: it takes 1 for true, and overflows on wide ranges."""

    distribution: BaseDistribution
    encode: Callable[[Any], float]
    decode: Callable[[Any], Any]


def _encoding(dimension: Dimension) -> _Encoding:
    if isinstance(dimension, Listed):
        count = dimension.count
        distribution = IntDistribution(0, count - 1) if dimension.ordered else CategoricalDistribution(range(count))
        return _Encoding(distribution, dimension.index_of, dimension.at)
    if isinstance(dimension, Stepped) and dimension.offset + dimension.count <= _MAX_STEPS:
        first = max(round(dimension.offset), 1)
        return _Encoding(
            IntDistribution(first, first + dimension.count - 1, log=dimension.log),
            lambda value: first + dimension.index_of(value),
            lambda index: dimension.at(index - first),
        )
    assert isinstance(dimension, Range)
    return _Encoding(FloatDistribution(0, 1), dimension.to_unit, dimension.from_unit)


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


class _SamplerAdapter:
    """Keeps the trials in Optuna's form, and converts only those that changed. Not thread-safe."""

    def __init__(self, space: Space, objectives: int, *, multivariate: bool) -> None:
        self._space = space
        self._encodings = {
            name: _encoding(dimension) for name, dimension in space.dimensions.items() if dimension.count > 1
        }
        self._storage = _Storage(objectives)
        self._converted: dict[int, tuple[Observation, FrozenTrial]] = {}
        # Parameters under one condition are active together, so they are modelled together.
        groups: dict[object, _Group] = {}
        self._groups = {}
        for name, encoding in self._encodings.items():
            self._groups[name] = groups.setdefault(space.conditions[name] if multivariate else name, {})
            self._groups[name][name] = encoding.distribution

    @cached_property
    def _cube(self) -> UnitCube:
        return UnitCube(self._space)

    def _build(self, draw: Callable[[_Group], Mapping[str, Any]], rng: random.Random) -> Point:
        """`draw` is asked for each group that is active. What it leaves out is random."""
        drawn: dict[str, Any] = {}

        def choose(name: str, dimension: Dimension) -> Any:
            if name in self._encodings and name not in drawn:
                drawn.update(dict.fromkeys(self._groups[name]) | dict(draw(self._groups[name])))
            return dimension.sample(rng) if drawn.get(name) is None else self._encodings[name].decode(drawn[name])

        with np.errstate(all="ignore"):
            point = self._space.build(choose)
        return point if self._space.polytope.contains(point) else self._repaired(point, rng)

    def _repaired(self, point: Point, rng: random.Random) -> Point:
        """Optuna knows nothing of linear rules, and its steps may be far wider than the region that they leave.

        So the step from the best result is shortened, by a random amount, and its end is projected into the region.
        """
        cube, trials = self._cube, [trial for trial, _ in self._converted.values()]
        row = cube.encode([point])
        if self._storage.objectives == 1 and (results := [trial for trial in trials if trial.losses]):
            best = cube.encode([min(results, key=lambda trial: trial.rank).point])
            shortened = best + (row - best) * cube.spreads ** rng.uniform(0, 1.5)
            row = np.where(cube.bound & cube.active(best), shortened, row)
        return cube.decode(cube.project(row)[0])

    def _update(self, trials: Sequence[Observation]) -> None:
        """A trial that is the same object as last time has not changed."""
        before, self._converted = self._converted, {}
        for trial in trials:
            if trial.number in before and before[trial.number][0] is trial:
                self._converted[trial.number] = before[trial.number]
            elif trial.pending or trial.has_outcome:
                self._converted[trial.number] = trial, self._convert(trial)
        self._storage.trials = [frozen for _, frozen in self._converted.values()]
        for index, frozen in enumerate(self._storage.trials):
            frozen.number = index

    def _convert(self, trial: Observation) -> FrozenTrial:
        """Optuna ignores a failed trial, so it is shown one that breaks a constraint worse than any other."""
        encodings = {name: self._encodings[name] for name in trial.point if name in self._encodings}
        violation = math.inf if trial.failed else min(trial.total_violation, sys.float_info.max)
        return create_trial(
            state=TrialState.RUNNING if trial.pending else TrialState.COMPLETE,
            values=[sys.float_info.max] * self._storage.objectives if trial.failed else trial.losses,
            params={name: encoding.encode(trial.point[name]) for name, encoding in encodings.items()},
            distributions={name: encoding.distribution for name, encoding in encodings.items()},
            system_attrs={"constraints": [violation]},
        )


class OptunaTpe(_SamplerAdapter):
    def __init__(self, space: Space, objectives: int) -> None:
        # With several objectives each parameter is modelled alone, as Optuna does by default.
        super().__init__(space, objectives, multivariate=objectives == 1)

    def propose(self, trials: Sequence[Observation], rng: random.Random) -> Point:
        self._update(trials)
        with _FILTERS, warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            sampler = TPESampler(
                n_startup_trials=0, multivariate=True, constant_liar=True, seed=rng.getrandbits(32), **_HEED_CONSTRAINTS
            )
        study, new_trial = Study("tunery", self._storage, sampler), create_trial(state=TrialState.RUNNING)
        return self._build(lambda group: sampler.sample_relative(study, new_trial, group), rng)


class OptunaNsga2(_SamplerAdapter):
    """Its parents are the best of all the results, so it has no generations to remember, and waits for no trial.

    The sampler's own way to draw counts generations, so its two strategies are called instead. Optuna 4 can mutate a
    number only by drawing it anew, so mutation is done here.
    """

    def __init__(self, space: Space, objectives: int, population: int) -> None:
        super().__init__(space, objectives, multivariate=True)
        self._population = population

    def propose(self, results: Sequence[Observation], rng: random.Random) -> Point:
        self._update(results)
        with _FILTERS, warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            sampler = NSGAIISampler(
                population_size=self._population,
                crossover=SBXCrossover(eta=5),
                mutation_prob=0,
                seed=rng.getrandbits(32),
                **_HEED_CONSTRAINTS,
            )
        study = Study("tunery", self._storage, sampler)
        with np.errstate(all="ignore"):
            elite = sampler._elite_population_selection_strategy(study, list(self._storage.trials))

        def draw(group: _Group) -> Mapping[str, Any]:
            parents = [trial for trial in elite if group.keys() <= trial.params.keys()]
            child = sampler._child_generation_strategy(study, group, parents) if len(parents) > 1 else {}
            return {
                name: _mutated(value, group[name], rng) if rng.random() < 1 / len(group) else value
                for name, value in child.items()
            }

        return self._build(draw, rng)


def _mutated(value: float, distribution: BaseDistribution, rng: random.Random) -> float | None:
    """None for a category, which has no neighbours and is drawn anew."""
    if isinstance(distribution, FloatDistribution):
        return _polynomial_mutation(value, distribution.low, distribution.high, rng)
    if not isinstance(distribution, IntDistribution):
        return None
    # Each whole number stands for the interval that rounds to it.
    interval = value, distribution.low - 0.5, distribution.high + 0.5
    start, low, high = map(math.log, interval) if distribution.log else interval
    moved = _polynomial_mutation(start, low, high, rng)
    return min(max(round(math.exp(moved) if distribution.log else moved), distribution.low), distribution.high)


def _polynomial_mutation(value: float, low: float, high: float, rng: random.Random) -> float:
    """Deb and Goyal's (1996), in its bounded form: a step toward either end, most often short, and never past it."""
    end, power = rng.choice((low, high)), _MUTATION_INDEX + 1
    room = abs(end - value) / (high - low)
    step = 1 - rng.uniform((1 - room) ** power, 1) ** (1 / power)
    return min(max(value + math.copysign(step * (high - low), end - value), low), high)
