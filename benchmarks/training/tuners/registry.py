"""The tuners of each suite, by name."""

import pkgutil
from typing import Any, NamedTuple

from benchmarks.training.suites import Setup
from benchmarks.training.tuners.tuner import Tuner


class Entry(NamedTuple):
    package: str
    adapter: str
    """As `module:class`. It is imported on first use, since the peers cannot share one environment."""
    settings: dict[str, Any]
    anytime: bool = True
    """Whether its choices are the same under any budget, so that one run gives the score at each."""

    @property
    def is_peer(self) -> bool:
        return self.package != "tunery"

    def create(self, setup: Setup) -> Tuner:
        return pkgutil.resolve_name(f"{__package__}.{self.adapter}")(setup, **self.settings)


def _optuna(sampler: str, hyperband: bool = False) -> Entry:
    return Entry("optuna", "optuna:Optuna", {"sampler": sampler, "hyperband": hyperband})


def _tunery(told_budget: bool = True, **settings: Any) -> Entry:
    return Entry("tunery", "manager:Tunery", {"told_budget": told_budget, **settings}, anytime=not told_budget)


_BASELINES = {
    "random": _optuna("RandomSampler"),
    "Optuna TPE": _optuna("TPESampler"),
    "Optuna GP": _optuna("GPSampler"),
}
_CQR = Entry("syne-tune", "syne_tune:SyneTune", {"asha": False})
_BLEND_SEARCH = Entry("flaml", "flaml:BlendSearch", {})
_ON_CURVES = {
    "tunery": _tunery(told_budget=False, early_stopping="auto"),
    "tunery, no stopping": _tunery(told_budget=False, early_stopping="none"),
    "tunery, median": _tunery(told_budget=False, early_stopping="median"),
    "tunery, asha": _tunery(told_budget=False, early_stopping="asha"),
    **_BASELINES,
    "Optuna TPE with Hyperband": _optuna("TPESampler", hyperband=True),
    "CQR": _CQR,
    "ASHA-CQR": Entry("syne-tune", "syne_tune:SyneTune", {"asha": True}),
}

TUNERS = {
    "grids": {
        "tunery": _tunery(repeats="auto"),
        "tunery, no repeats": _tunery(repeats=1),
        **_BASELINES,
        "CQR": _CQR,
        "SMAC3": Entry("smac", "smac:Smac", {}),
        "HEBO": Entry("hebo", "hebo:Hebo", {}),
        "BlendSearch": _BLEND_SEARCH,
    },
    "curves": _ON_CURVES,
    "schedules": _ON_CURVES,
    "cost": {
        "tunery": _tunery(repeats="auto"),
        "tunery, no cost model": _tunery(told_budget=False, repeats="auto"),
        **_BASELINES,
        "BlendSearch": _BLEND_SEARCH,
    },
    "defaults": {
        "tunery": _tunery(repeats="auto"),
        "tunery, good default": _tunery(repeats="auto", default_quantiles=(0.01, 0.02)),
        "tunery, bad default": _tunery(repeats="auto", default_quantiles=(0.75, 1.0)),
    },
}
