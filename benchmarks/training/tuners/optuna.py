"""Optuna's samplers, with or without its Hyperband pruner."""

import warnings
from typing import Any

import optuna

from benchmarks.training.suites import Setup
from benchmarks.training.tuners.tuner import Recommendation, Suggestion, Tuner, by_index, from_index


class Optuna(Tuner):
    """Optuna takes a trial that ends in NaN as failed, and recommends only among those that completed."""

    def __init__(self, setup: Setup, sampler: str, hyperband: bool) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.filterwarnings("ignore", module="optuna|benchmarks.training.tuners.optuna")
        self._parameters = setup.problem.parameters
        self._space = {name: _distribution(each) for name, each in by_index(self._parameters).items()}
        self._hyperband = hyperband
        self._trials: dict[int, optuna.Trial] = {}
        self._study = optuna.create_study(
            # Hyperband draws a trial's bracket from the study's name.
            study_name=str(setup.seed),
            sampler=getattr(optuna.samplers, sampler)(seed=setup.seed),
            pruner=optuna.pruners.HyperbandPruner(max_resource=setup.problem.max_epochs) if hyperband else None,
        )

    def ask(self, number: int) -> Suggestion:
        self._trials[number] = trial = self._study.ask(self._space)
        return Suggestion(from_index(self._parameters, trial.params))

    def report(self, number: int, epoch: int, loss: float) -> bool:
        if not self._hyperband:
            return False
        self._trials[number].report(loss, epoch)
        return self._trials[number].should_prune()

    def tell(self, number: int, loss: float, seconds: float, stopped: bool) -> None:
        trial = self._trials.pop(number)
        if stopped:
            self._study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        else:
            self._study.tell(trial, loss)

    def recommend(self) -> Recommendation:
        best = self._study.best_trial
        return Recommendation(from_index(self._parameters, best.params), best.value)


def _distribution(parameter: dict[str, Any]) -> optuna.distributions.BaseDistribution:
    if parameter["type"] == "categorical":
        return optuna.distributions.CategoricalDistribution(parameter["values"])
    is_int = parameter["type"] == "int"
    kind = optuna.distributions.IntDistribution if is_int else optuna.distributions.FloatDistribution
    return kind(parameter["min"], parameter["max"], log=parameter.get("scale") == "log")
