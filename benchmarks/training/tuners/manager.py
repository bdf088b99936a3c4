"""tunery, as a user runs it: a client-driven study on an embedded manager, through the Python client."""

import os
import random
import tempfile
import uuid
from functools import cache
from multiprocessing.util import Finalize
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
            "name": uuid.uuid4().hex,
            "objective": {"metric": "loss", "goal": "minimize"},
            "parameters": _parameters(setup, default_quantiles),
            "algorithm": {"name": "auto", "seed": setup.seed},
            "budget": {"parallel": setup.batch, **(_limit(setup) if told_budget else {})},
            **sections,
        }
        self._study = _client().create_study(study)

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
        self._study.stop()
        self._study.delete()


@cache
def _client() -> tunery.Client:
    """One manager a process, since it takes seconds to start."""
    home = tempfile.TemporaryDirectory(dir=_SCRATCH)
    os.environ["TUNERY_HOME"] = home.name
    os.environ.pop("TUNERY_ADDRESS", None)
    client = tunery.connect()
    # A pool's processes run these finalizers when they end, but not those of `atexit`.
    Finalize(None, client.close, exitpriority=1)
    Finalize(None, home.cleanup, exitpriority=0)
    return client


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
