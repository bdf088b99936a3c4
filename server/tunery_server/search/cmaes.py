"""`cmaes`: the covariance matrix adaptation evolution strategy.

The strategy's state is never stored. Each trial notes the generation that it is in, and the trials from which that
generation was bred, so the state can be played again from those.
"""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tunery.errors import InvalidArgumentError
from tunery_server.search.algorithm import Algorithm, Suggestion, Task
from tunery_server.search.dimensions import is_category
from tunery_server.search.history import Observation
from tunery_server.search.settings import Settings

if TYPE_CHECKING:
    from tunery_server.search.surrogate.strategy import Strategy

_LONGEST_RUN = 4000


class Cmaes(Algorithm):
    name = "cmaes"
    setting_names = ("population", "sigma")
    memory = (0, 5000)

    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__(task, settings)
        self.need_one_objective()
        if all(map(is_category, self.space.dimensions.values())):
            raise InvalidArgumentError(
                "`cmaes` moves numbers, and here are only categories; use auto", "algorithm.name"
            )
        self._population = settings.count("population", default=0, least=4, most=500)
        self._sigma = settings.share("sigma", default=0.2)

    @cached_property
    def _strategy(self) -> "Strategy":
        from tunery_server.search.surrogate.strategy import Strategy

        return Strategy(self.space, self._population, self._sigma)

    def propose(self, number: int, attempt: int, chosen: Sequence[Observation] = ()) -> Suggestion:
        rng, own = self.stream(number, attempt), self.own(chosen)
        start = max((notes["start"] for _, notes in own), default=0)
        bred_from, members = self._generations([(trial, notes) for trial, notes in own if notes["start"] == start])
        ended = [trial for trial in members if trial.failed or trial.losses is not None]
        if len(ended) >= self._strategy.population:
            bred_from.append(ended[: self._strategy.population])
        self._strategy.play(bred_from, random.Random(f"{self.seed}:{start}") if start else None)
        newest = self.history.newest + len(chosen)
        if bred_from and (self._strategy.has_converged or newest - start > _LONGEST_RUN):
            start, bred_from = newest, []
            self._strategy.play([], random.Random(f"{self.seed}:{start}"))
        point, place = self._strategy.draw(rng, widening=1.3 ** max(attempt - 3, 0))
        after = [trial.number for trial in bred_from[-1]] if bred_from else []
        notes = {"start": start, "generation": len(bred_from), "after": after, "place": place}
        return Suggestion(point, f"cmaes: generation {len(bred_from) + 1}", notes)

    def _generations(
        self, run: Sequence[tuple[Observation, Mapping[str, Any]]]
    ) -> tuple[list[list[Observation]], list[Observation]]:
        """The trials that led to each generation after the first, and the members of the last."""
        members: dict[int, list[Observation]] = defaultdict(list)
        for trial, notes in run:
            members[notes["generation"]].append(trial)
        bred_from: list[list[Observation]] = []
        # A change of the space or the population can leave a generation short. The run carries on from before it.
        while following := members.get(len(bred_from) + 1):
            numbers = following[-1].notes[self.name]["after"]
            parents = [trial for trial in members[len(bred_from)] if trial.number in numbers]
            if len(parents) != self._strategy.population:
                break
            bred_from.append(parents)
        return bred_from, members[len(bred_from)]
