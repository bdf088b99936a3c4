"""`asha`: asynchronous successive halving. At each rung, only the best few of the trials that came so far go on.

Li and others (2020), "A System for Massively Parallel Hyperparameter Tuning". Theirs pauses a trial at each rung, and
may promote it later. Ours decides at once, and a trial that it stops stays stopped.
"""

import math
from collections.abc import Sequence

from tunery.errors import InvalidArgumentError
from tunery_server.search.settings import Settings
from tunery_server.search.stopper import Progress, Standing
from tunery_server.search.stoppers.base import PerObjectiveStopper, format_distinct, other_trials


class Asha(PerObjectiveStopper):
    setting_names = ("reduction", "min_trials", "min_reports", "warmup_steps", "rungs")

    def __init__(self, objectives: Sequence[str], settings: Settings) -> None:
        super().__init__(objectives, settings)
        self._reduction = settings.count("reduction", default=3, least=2, most=100)
        self._min_trials = settings.count("min_trials", default=2, least=1, most=100)
        self._rungs = settings.count("rungs", default=0, least=1, most=100) or math.inf
        if -math.inf < self.warmup_steps <= 0:
            problem = "is the first rung, of which the others are multiples, so it must be above 0"
            raise InvalidArgumentError(problem, "early_stopping.settings.warmup_steps")

    def is_due(self, progress: Progress) -> bool:
        """The rungs are counted in steps if the first is given so, and otherwise in reports."""
        if self.warmup_steps > 0:
            rung, before, now = self.warmup_steps, progress.previous_step or 0, progress.step
        else:
            rung, before, now = max(self.min_reports, 1), progress.previous_reports, progress.reports
        passed = 0
        while rung <= before:
            rung, passed = rung * self._reduction, passed + 1
        return passed < self._rungs and rung <= now and super().is_due(progress)

    def reason_to_stop(self, standing: Standing) -> str | None:
        rivals = sorted((value for value in standing.rivals if not math.isnan(value)), key=standing.loss)
        if len(rivals) < self._min_trials:
            return None
        if math.isnan(standing.latest):
            return f"{standing.metric} is NaN"
        promoted = math.ceil((len(rivals) + 1) / self._reduction)
        if standing.loss(standing.latest) <= standing.loss(rivals[promoted - 1]):
            return None
        own, needed = format_distinct(standing.latest, rivals[promoted - 1])
        count = other_trials(len(rivals))
        return f"its {standing.metric} is {own}; against {count} that came so far, it needed {needed}"
