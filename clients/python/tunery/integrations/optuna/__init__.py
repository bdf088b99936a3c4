"""tunery's search as an Optuna sampler, and studies to and from Optuna.

Its modules load Optuna, so the client imports them only when asked to. The sampler also loads the search and SciPy.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tunery.integrations.optuna.sampler import TunerySampler

__all__ = ["TunerySampler"]


def __getattr__(name: str) -> Any:
    if name != "TunerySampler":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tunery.integrations.optuna.sampler import TunerySampler

    return TunerySampler
