"""SMAC3's facade for hyperparameters. It runs a leader on up to three seeds, and recommends its incumbent."""

import tempfile
from pathlib import Path
from typing import Any

from ConfigSpace import Categorical, ConfigurationSpace, Float, Integer
from smac import HyperparameterOptimizationFacade, Scenario
from smac.runhistory import TrialInfo, TrialValue

from benchmarks.training.suites import Setup
from benchmarks.training.tuners.tuner import Recommendation, Suggestion, Tuner, by_index, from_index


class Smac(Tuner):
    """Its initial design is that for its default budget, 100 trials, under any budget."""

    def __init__(self, setup: Setup) -> None:
        self._parameters = setup.problem.parameters
        space = ConfigurationSpace(seed=setup.seed)
        space.add([_hyperparameter(name, each) for name, each in by_index(self._parameters).items()])
        self._folder = tempfile.TemporaryDirectory()
        scenario = Scenario(space, output_directory=Path(self._folder.name), seed=setup.seed)
        self._smac = HyperparameterOptimizationFacade(scenario, logging_level=False, overwrite=True)
        self._trials: dict[int, TrialInfo] = {}

    def ask(self, number: int) -> Suggestion:
        self._trials[number] = trial = self._smac.ask()
        return Suggestion(from_index(self._parameters, dict(trial.config)), trial.seed)

    def tell(self, number: int, loss: float, seconds: float, stopped: bool) -> None:
        self._smac.tell(self._trials.pop(number), TrialValue(loss, seconds), save=False)

    def recommend(self) -> Recommendation | None:
        incumbent = self._smac.intensifier.get_incumbent()
        if incumbent is None:
            return None
        return Recommendation(from_index(self._parameters, dict(incumbent)), self._smac.runhistory.get_cost(incumbent))

    def close(self) -> None:
        self._folder.cleanup()


def _hyperparameter(name: str, parameter: dict[str, Any]) -> Any:
    if parameter["type"] == "categorical":
        return Categorical(name, parameter["values"])
    kind = Integer if parameter["type"] == "int" else Float
    return kind(name, (parameter["min"], parameter["max"]), log=parameter.get("scale") == "log")
