"""`gp`: a Sobol design first, then Bayesian optimisation, and TPE once the study is long.

Jones, Schonlau and Welch (1998), "Efficient Global Optimization of Expensive Black-Box Functions". Unlike theirs, some
steps keep to a trust region; see `policy`.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tunery.errors import InvalidArgumentError
from tunery_server.search.algorithm import Algorithm, Suggestion, Task
from tunery_server.search.algorithms.sobol import Sobol
from tunery_server.search.algorithms.tpe import Tpe
from tunery_server.search.failure_filter import failure_training_set
from tunery_server.search.history import Observation
from tunery_server.search.settings import Settings
from tunery_server.search.space.points import Point, point_key
from tunery_server.search.surrogate.blas import single_blas_thread

if TYPE_CHECKING:
    from tunery_server.search.algorithms.gp.policy import Policy

MAX_PARAMETERS = 64
MAX_OBJECTIVES = 4
_MOST_PENDING = 128
_FITTED_ATTEMPTS = 3
_CENTRAL_POINTS = 16
_CENTRAL_SPREAD = 0.6
_NEAR_DEFAULT = 0.3
"""The share of the way from the defaults to a point of the design, for those that stay near them."""


class Gp(Algorithm):
    name = "gp"
    setting_names = ("startup_trials", "handover")

    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__(task, settings)
        self._sobol, self._tpe = Sobol(task, settings), Tpe(task, settings)
        # They share one history, so that TPE has seen every trial when it takes over.
        self.memory, self.history = self._tpe.memory, self._tpe.history
        if len(self.space.dimensions) > MAX_PARAMETERS or task.objectives > MAX_OBJECTIVES:
            raise InvalidArgumentError(
                f"`gp` takes {MAX_PARAMETERS} parameters and {MAX_OBJECTIVES} objectives at most; choose auto or tpe",
                "algorithm.name",
            )
        self._startup_trials = max(settings.count("startup_trials", default=5, least=0, most=500), 2)
        self._handover = settings.count("handover", default=500, least=1)
        self._policy: Policy | None = None

    def explain(self, trials: int) -> tuple[str, str]:
        if trials < self._handover:
            return self.name, self.reason
        return Tpe.name, f"gp handed over after {self._handover:,} trials"

    def avoids_failures(self, chosen: Sequence[Observation]) -> bool:
        return self.history.newest < self._handover and self._has_enough_results(chosen)

    def propose(self, number: int, attempt: int, chosen: Sequence[Observation] = ()) -> Point | Suggestion:
        if self.history.newest >= self._handover:
            return Suggestion(self._tpe.propose(number, attempt, chosen), Tpe.name)
        rng = self.stream(number, attempt)
        if not self._has_enough_results(chosen):
            index = self.history.newest // self.task.repeats + len(chosen)
            return self.space.draw(rng) if attempt else self._design_point(index)
        if attempt < _FITTED_ATTEMPTS:
            taken = self.history.taken(chosen)
            trials, seed = self.history.including(chosen), rng.getrandbits(64)
            with single_blas_thread():
                for point in self._updated_policy().candidates(trials, number, seed, self._cost_power):
                    if point_key(point) not in taken and self.space.allows(point):
                        return point
        return self.space.draw(rng)

    def _has_enough_results(self, chosen: Sequence[Observation]) -> bool:
        """For a model, and for that to place yet another trial among the pending ones."""
        results = self.history.results()
        # Equal results say nothing about where better ones lie.
        if len({(trial.losses, trial.excesses) for trial in results}) < 2:
            return False
        pending = len(chosen) + sum(trial.pending for trial in self.history.trials.values())
        return len(results) >= self._startup_trials and pending < min(2 * len(results), _MOST_PENDING)

    def _design_point(self, index: int) -> Point:
        """The first is the centre of the space. Of the next, every second covers the whole of it.

        Users mostly put a range around a guess, so the others keep to its middle, or near the defaults.
        """
        design = self._sobol.design
        if index >= _CENTRAL_POINTS or index % 2:
            return design.point(index)
        if self.space.defaults:
            return design.near_defaults(index, _NEAR_DEFAULT)
        return design.point(index, _CENTRAL_SPREAD if index else 0)

    @property
    def _cost_power(self) -> float:
        """Cheap points come first, and cost counts less as the budget is spent, since the best point may be dear.

        Lee, Perrone, Archambeau and Seeger (2020), "Cost-aware Bayesian Optimization".
        """
        most = self.task.spec.budget.max_cost
        return max(1 - self.spent.cost / most, 0) if most else 0

    def _updated_policy(self) -> "Policy":
        from tunery_server.search.algorithms.gp.policy import Policy  # NumPy and SciPy are slow to load.

        if self._policy is None or self._policy.earlier is not self.earlier:
            self._policy = Policy(self.space, self.earlier)
        self._policy.update(self.history.results(), failure_training_set(self.history))
        return self._policy
