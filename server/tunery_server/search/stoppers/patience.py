"""`patience`: stops a trial whose objective has not improved for a number of reports."""

import math
from collections.abc import Sequence

from tunery.errors import InvalidArgumentError
from tunery_server.search.settings import Settings
from tunery_server.search.stopper import Progress, Standing
from tunery_server.search.stoppers.base import PerObjectiveStopper

_LOOK_BACK = 100


class Patience(PerObjectiveStopper):
    setting_names = ("reports", "min_delta", "warmup_steps")
    needs_peers = False
    detects_convergence = True

    def __init__(self, objectives: Sequence[str], settings: Settings) -> None:
        super().__init__(objectives, settings)
        self._reports = settings.count("reports", default=5, least=1, most=1000)
        self._min_delta = settings.number("min_delta", default=0)
        if self._min_delta < 0:
            raise InvalidArgumentError("must be 0 or more", "early_stopping.settings.min_delta")
        self.needs_recent = self._reports + _LOOK_BACK

    def is_due(self, progress: Progress) -> bool:
        return progress.reports > self._reports and super().is_due(progress)

    def reason_to_stop(self, standing: Standing) -> str | None:
        losses = [standing.loss(value) if math.isfinite(value) else math.inf for value in standing.recent]
        if len(losses) <= self._reports:
            return None
        before, since = min(losses[: -self._reports]), min(losses[-self._reports :])
        if standing.best is not None and standing.loss(standing.best) < since:
            before = standing.loss(standing.best)
        if since < before - self._min_delta:
            return None
        by = f" by more than {self._min_delta:g}" if self._min_delta else ""
        reports = "report" if self._reports == 1 else f"{self._reports} reports"
        return f"its {standing.metric} has not improved{by} in the last {reports}"
