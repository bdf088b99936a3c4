"""tunery, as a user runs it: a client-driven study on an embedded manager, through the Python client."""

import os
import random
import tempfile
from contextlib import ExitStack
from typing import Any

import tunery
from benchmarks.training.suites import Setup, Unit
from benchmarks.training.tuners.tuner import Recommendation, Suggestion, Tuner

# The manager syncs each write, so a folder in memory is much faster.
_SCRATCH = "/dev/shm" if os.path.isdir("/dev/shm") else None


class Tunery(Tuner):
    """`default_quantiles` is the range of ranks from which the parameters' defaults are drawn, with 0 the best."""

    def __init__(
        self, setup: Setup, told_budget: bool, default_quantiles: tuple[float, float] | None = None, **sections: Any
    ) -> None:
        self._reports_cost = told_budget and setup.unit is Unit.MEDIAN_RUNS
        self._trials: dict[int, tunery.Trial] = {}
        study = {
            "name": "benchmark",
            "objective": {"metric": "loss", "goal": "minimize"},
            "parameters": _parameters(setup, default_quantiles),
            "algorithm": {"name": "auto", "seed": setup.seed},
            "budget": {"parallel": setup.batch, **(_limit(setup) if told_budget else {})},
            **sections,
        }
        with ExitStack() as resources:
            os.environ["TUNERY_HOME"] = resources.enter_context(tempfile.TemporaryDirectory(dir=_SCRATCH))
            os.environ.pop("TUNERY_ADDRESS", None)
            self._study = resources.enter_context(tunery.connect()).create_study(study)
            self._resources = resources.pop_all()

    def ask(self, number: int) -> Suggestion | None:
        trial = self._study.suggest(lease=None)
        if trial is None:
            return None
        self._trials[number] = trial
        return Suggestion(dict(trial.parameters), trial.seed)

    def report(self, number: int, epoch: int, loss: float) -> bool:
        return self._trials[number].report({"loss": loss}, step=epoch)

    def report_seconds(self, number: int, seconds: float) -> None:
        if self._reports_cost:
            self._trials[number].report({"seconds": seconds})

    def tell(self, number: int, loss: float, seconds: float, stopped: bool) -> None:
        cost = {"seconds": seconds} if self._reports_cost else {}
        self._trials.pop(number).complete({"loss": loss, **cost})

    def recommend(self) -> Recommendation | None:
        best = self._study.best_trial()
        if best is None:
            return None
        if estimate := best.estimate.get("loss"):
            return Recommendation(dict(best.parameters), estimate.mean, estimate.error)
        return Recommendation(dict(best.parameters), best.metrics["loss"])

    def close(self) -> None:
        self._resources.close()


def _parameters(setup: Setup, default_quantiles: tuple[float, float] | None) -> dict[str, Any]:
    parameters = setup.problem.parameters
    if default_quantiles is None:
        return parameters
    defaults = setup.problem.point_at(random.Random(setup.seed).uniform(*default_quantiles))
    return {name: {**each, "default": defaults[name]} for name, each in parameters.items()}


def _limit(setup: Setup) -> dict[str, Any]:
    if setup.unit is Unit.MEDIAN_RUNS:
        return {"max_cost": setup.budget * setup.unit_size, "cost_metric": "seconds"}
    return {"max_trials": setup.budget}
