"""`median`: stops a trial that has never been as good as the middle one of its peers is now."""

import math
import statistics
from collections.abc import Sequence

from tunery_server.search.settings import Settings
from tunery_server.search.stopper import Standing, Stopper


class MedianStopper(Stopper):
    setting_names = ("min_trials", "min_reports", "warmup_steps")

    def __init__(self, settings: Settings) -> None:
        # A rule is shown 100 peers at most, so with a higher number it would never decide.
        self._min_trials = settings.count("min_trials", default=3, least=1, most=100)
        self._min_reports = settings.count("min_reports", default=3, least=0)
        self._warmup_steps = settings.number("warmup_steps", default=-math.inf)

    def is_due(self, step: float, reports: int) -> bool:
        return reports >= self._min_reports and step >= self._warmup_steps

    def decide(self, step: float, standings: Sequence[Standing]) -> str | None:
        reasons = [reason for standing in standings if (reason := self._lag(standing))]
        if not reasons or len(reasons) < len(standings):
            return None
        return f"stopped early at step {step:.15g}: {'; '.join(reasons)}"

    def _lag(self, standing: Standing) -> str | None:
        peers = [value for value in standing.peers if not math.isnan(value)]
        if len(peers) < self._min_trials:
            return None
        # Halved first, so that the sum cannot overflow. Between -inf and inf it is NaN, and no value is worse.
        median = statistics.median_low(peers) / 2 + statistics.median_high(peers) / 2
        others = "1 other trial" if len(peers) == 1 else f"{len(peers)} other trials"
        if math.isnan(standing.latest):
            return f"{standing.metric} is NaN, and the median of {others} is {median:.6g}"
        best = standing.latest if standing.best is None else standing.best
        if not (best < median if standing.maximize else best > median):
            return None
        digits = next(digits for digits in range(6, 18) if f"{best:.{digits}g}" != f"{median:.{digits}g}")
        return (
            f"its best {standing.metric}, {best:.{digits}g}, is worse than the median of {others}, {median:.{digits}g}"
        )
