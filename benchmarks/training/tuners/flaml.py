"""FLAML's BlendSearch. Like tunery, it is not told which parameters make a run cheap."""

from typing import Any

import optuna
from flaml import tune
from flaml.tune.searcher import blendsearch

from benchmarks.training.problems import Point
from benchmarks.training.suites import Setup, Unit
from benchmarks.training.tuners.tuner import Recommendation, Suggestion, Tuner, by_index, from_index

_MAX_ATTEMPTS = 100
"""It suggests nothing where it drew a point that it has tried. Its own loop then asks again, this many times."""


class BlendSearch(Tuner):
    def __init__(self, setup: Setup) -> None:
        # Its global search is Optuna's TPE.
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._parameters = setup.problem.parameters
        space = {name: _domain(each) for name, each in by_index(self._parameters).items()}
        cost = {"cost_attr": "seconds", "cost_budget": setup.budget * setup.unit_size}
        settings = cost if setup.unit is Unit.MEDIAN_RUNS else {}
        self._searcher = blendsearch.BlendSearch("loss", "min", space, seed=setup.seed, **settings)
        self._attempts = 0
        self._trials: dict[int, tuple[str, Point]] = {}

    def ask(self, number: int) -> Suggestion | None:
        for _ in range(_MAX_ATTEMPTS):
            self._attempts += 1
            trial_id = str(self._attempts)
            if config := self._searcher.suggest(trial_id):
                self._trials[number] = trial_id, config
                return Suggestion(from_index(self._parameters, config))
        return None

    def tell(self, number: int, loss: float, seconds: float, stopped: bool) -> None:
        trial_id, config = self._trials.pop(number)
        flat_config = {f"config/{name}": value for name, value in config.items()}
        self._searcher.on_trial_complete(trial_id, {"loss": loss, "seconds": seconds, "config": config, **flat_config})

    def recommend(self) -> Recommendation:
        best = min(self._searcher.results, key=lambda result: result["loss"])
        return Recommendation(from_index(self._parameters, best["config"]), best["loss"])


def _domain(parameter: dict[str, Any]) -> Any:
    if parameter["type"] == "categorical":
        return tune.choice(parameter["values"])
    is_log = parameter.get("scale") == "log"
    if parameter["type"] == "int":
        # The upper bound of a whole number is exclusive.
        return (tune.lograndint if is_log else tune.randint)(parameter["min"], parameter["max"] + 1)
    return (tune.loguniform if is_log else tune.uniform)(parameter["min"], parameter["max"])
