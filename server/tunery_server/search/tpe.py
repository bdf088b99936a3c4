"""`tpe`: the tree-structured Parzen estimator, which tries points that are like the best so far and unlike the rest."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tunery.errors import InvalidArgumentError
from tunery_server.search.algorithm import Algorithm, Observation
from tunery_server.search.dimensions import Dimension, Listed, Stepped
from tunery_server.search.history import remembered
from tunery_server.search.points import Point, point_key
from tunery_server.search.settings import Settings
from tunery_server.search.space import Space

if TYPE_CHECKING:
    from tunery_server.search.tpe_model import TpeModel

_FITTED_ATTEMPTS = 3
_MAX_MOVES = 64


class Tpe(Algorithm):
    name = "tpe"
    setting_names = ("startup_trials",)
    learns = True

    def __init__(self, space: Space, objectives: int, seed: int, settings: Settings) -> None:
        super().__init__(space, objectives, seed, settings)
        # With several objectives, to keep the best by one of them would pull the search to that end of the front.
        self.history = (100, 900) if objectives == 1 else (0, 1000)
        # The results are counted in the history, so they have to fit in it.
        self._startup_trials = settings.count("startup_trials", default=10, least=0, most=500)
        self._trials: Mapping[int, Observation] = {}
        self._inside: dict[int, Observation] = {}
        self._keys: dict[int, bytes] = {}
        self._model: TpeModel | None = None

    def observe(self, changed: Iterable[Observation]) -> None:
        news = {trial.number: trial for trial in changed}
        # Trials outside the space take up room too, as they do among those that a fresh instance is given.
        self._trials = remembered({**self._trials, **news}.values(), *self.history)
        for number in self._inside.keys() - self._trials.keys() | self._inside.keys() & news.keys():
            del self._inside[number], self._keys[number]
        for number in news.keys() & self._trials.keys():
            try:
                point = self.space.admit(news[number].point)
            except InvalidArgumentError:
                continue
            self._inside[number], self._keys[number] = replace(news[number], point=point), point_key(point)

    def propose(self, number: int, attempt: int, chosen: Sequence[Point] = ()) -> Point:
        rng = self.stream(number, attempt)
        taken = {*self._keys.values(), *map(point_key, chosen)}
        results = sum(trial.losses is not None and not trial.pending for trial in self._inside.values())
        fitted = attempt < _FITTED_ATTEMPTS and results >= max(self._startup_trials, 1)
        point = self._fit(rng, chosen) if fitted else self.space.sample(rng)
        # In a discrete space the model soon favours a point that was tried. Another fit would name it again, and a
        # random point would waste the trial, so look around it, ever farther.
        centre = point
        for tries in range(_MAX_MOVES):
            if point_key(point) not in taken:
                break
            point = self._move(centre, 1 + tries // 8, rng) if fitted else self.space.sample(rng)
        return point

    def _fit(self, rng: random.Random, chosen: Sequence[Point]) -> Point:
        if self._model is None:
            from tunery_server.search.tpe_model import TpeModel  # Optuna and NumPy are slow to load.

            self._model = TpeModel(self.space, self.objectives)
        return self._model.propose(self._inside, chosen, rng.getrandbits(32))

    def _move(self, point: Point, moves: int, rng: random.Random) -> Point:
        """Each move takes one parameter to the next value up or down or, where there is no such thing, to any."""
        values = dict(point)
        movable = [name for name in point if self.space.dimensions[name].count > 1]
        for name in rng.choices(movable, k=moves) if movable else ():
            values[name] = _neighbour(self.space.dimensions[name], values[name], rng)
        return self.space.build(lambda name, dimension: values[name] if name in values else dimension.sample(rng))


def _neighbour(dimension: Dimension, value: Any, rng: random.Random) -> Any:
    if isinstance(dimension, Stepped) or (isinstance(dimension, Listed) and dimension.ordered):
        index = dimension.index_of(value)
        return dimension.at(rng.choice([near for near in (index - 1, index + 1) if 0 <= near < dimension.count]))
    return dimension.sample(rng)
