"""Syne Tune's conformal quantile regression (CQR), alone or under asynchronous successive halving (ASHA)."""

import math
from datetime import datetime
from typing import Any

import numpy as np
from syne_tune import config_space
from syne_tune.backend.trial_status import Trial
from syne_tune.optimizer.baselines import ASHACQR, CQR
from syne_tune.optimizer.scheduler import SchedulerDecision

from benchmarks.training.suites import Setup
from benchmarks.training.tuners.tuner import Recommendation, Suggestion, Tuner, by_index, from_index


class SyneTune(Tuner):
    """Recommends the trial with the best value at any epoch, as Syne Tune's `Tuner.best_config` does.

    Its model cannot be fitted to NaN, so it is told the worst loss so far instead.
    """

    def __init__(self, setup: Setup, asha: bool) -> None:
        np.random.seed(setup.seed)
        self._parameters = setup.problem.parameters
        space = {name: _domain(each) for name, each in by_index(self._parameters).items()}
        if asha:
            self._scheduler = ASHACQR(space, "loss", "epoch", setup.problem.max_epochs, random_seed=setup.seed)
        else:
            self._scheduler = CQR(space, "loss", random_seed=setup.seed)
        self._trials: dict[int, Trial] = {}
        self._epochs: dict[int, int] = {}
        self._best: Recommendation | None = None
        self._worst_loss = 1.0

    def ask(self, number: int) -> Suggestion:
        self._trials[number] = trial = Trial(number, self._scheduler.suggest().config, datetime.now())
        self._scheduler.on_trial_add(trial)
        return Suggestion(from_index(self._parameters, trial.config))

    def report(self, number: int, epoch: int, loss: float) -> bool:
        self._epochs[number] = epoch
        decision = self._scheduler.on_trial_result(self._trials[number], self._record(number, loss))
        return decision == SchedulerDecision.STOP

    def tell(self, number: int, loss: float, seconds: float, stopped: bool) -> None:
        if stopped:
            self._scheduler.on_trial_remove(self._trials[number])
        else:
            self._scheduler.on_trial_complete(self._trials[number], self._record(number, loss))

    def recommend(self) -> Recommendation | None:
        return self._best

    def _record(self, number: int, loss: float) -> dict[str, float]:
        """Notes the best and the worst loss, and returns the result as a scheduler takes it."""
        if math.isfinite(loss):
            self._worst_loss = max(self._worst_loss, loss)
            if self._best is None or loss < self._best.loss:
                self._best = Recommendation(from_index(self._parameters, self._trials[number].config), loss)
        return {"loss": loss if math.isfinite(loss) else self._worst_loss, "epoch": self._epochs.get(number, 1)}


def _domain(parameter: dict[str, Any]) -> config_space.Domain:
    if parameter["type"] == "categorical":
        return config_space.choice(parameter["values"])
    is_log = parameter.get("scale") == "log"
    if parameter["type"] == "int":
        kind = config_space.lograndint if is_log else config_space.randint
    else:
        kind = config_space.loguniform if is_log else config_space.uniform
    return kind(parameter["min"], parameter["max"])
