"""`cmaes`: the covariance matrix adaptation evolution strategy, with restarts.

Hansen and Ostermeier (2001), "Completely Derandomized Self-Adaptation in Evolution Strategies". Ours is asynchronous: a
generation ends when `population` of its trials have, however many were started.

The strategy's state is never stored. It is replayed from these notes on each trial:

- `ranges`: a fingerprint of the space, since coordinates in another space mean something else
- `start`: the number of the newest trial at the latest restart
- `generation`: counted from 0 since that restart
- `after`: the trials of the generation before, on which the strategy was updated
- `mean`: in generation 0, the initial mean
- `place`: the sampled coordinates, before rounding
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tunery.errors import InvalidArgumentError
from tunery_server.search.algorithm import Algorithm, Suggestion, Task
from tunery_server.search.history import Observation
from tunery_server.search.settings import Settings
from tunery_server.search.space.dimensions import is_category

if TYPE_CHECKING:
    from tunery_server.search.algorithms.cmaes_state import CmaesState

_RESTART_AFTER = 4000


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
    def _state(self) -> "CmaesState":
        from tunery_server.search.algorithms.cmaes_state import CmaesState

        return CmaesState(self.space, self._population, self._sigma)

    def propose(self, number: int, attempt: int, chosen: Sequence[Observation] = ()) -> Suggestion:
        rng, state, newest = self.stream(number, attempt), self._state, self.history.newest + len(chosen)
        own = [(trial, notes) for trial, notes in self.own(chosen) if notes["ranges"] == state.fingerprint]
        start = max((notes["start"] for _, notes in own), default=newest)
        since_restart = [(trial, notes) for trial, notes in own if notes["start"] == start]
        generations = self._complete_generations(since_restart)
        best = min(self.history.results(), key=lambda trial: trial.rank, default=None)
        mean = next((notes["mean"] for _, notes in since_restart if notes["mean"]), None) or state.encode(best)
        state.replay(generations, mean)
        if generations and (state.has_converged or newest - start > _RESTART_AFTER):
            start, generations, mean = newest, [], state.random_mean(rng)
            state.replay([], mean)
        point, coordinates = state.sample(rng, widening=1.3 ** max(attempt - 3, 0))
        notes = {"ranges": state.fingerprint, "start": start, "generation": len(generations), "place": coordinates}
        notes |= {"after": [trial.number for trial in generations[-1]], "mean": []} if generations else {"mean": mean}
        return Suggestion(point, f"cmaes: generation {len(generations) + 1}", notes)

    def _complete_generations(self, trials: Sequence[tuple[Observation, Mapping[str, Any]]]) -> list[list[Observation]]:
        """For each generation that has ended, the trials on which the strategy is updated."""
        population = self._state.population
        members: dict[int, list[Observation]] = defaultdict(list)
        for trial, notes in trials:
            members[notes["generation"]].append(trial)
        generations: list[list[Observation]] = []
        while following := members.get(len(generations) + 1):
            numbers = following[-1].notes[self.name]["after"]
            parents = [trial for trial in members[len(generations)] if trial.number in numbers]
            # A change of the space or the population can leave a generation short. The search carries on from it.
            if len(parents) != population:
                break
            generations.append(parents)
        ended = [trial for trial in members[len(generations)] if trial.has_outcome]
        if len(ended) >= population:
            generations.append(ended[:population])
        return generations
