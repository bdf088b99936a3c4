"""The tunery client. `connect` reaches a manager; `parameters`, `seed` and `report` are for training programs."""

import importlib
from typing import TYPE_CHECKING

from tunery.errors import (
    AbortedError,
    AlreadyExistsError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    TuneryError,
    UnauthenticatedError,
    UnavailableError,
)
from tunery.program import parameters, report, seed

if TYPE_CHECKING:
    from tunery.client import Client, connect
    from tunery.replies import (
        Code,
        Completion,
        Curve,
        Environment,
        Estimate,
        MetricPoint,
        Output,
        Preview,
        StudyState,
        StudyStatus,
        TensorBoardStatus,
        Token,
        TrialState,
        WorkerStatus,
    )
    from tunery.study import Study
    from tunery.trial import Trial

__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "Client",
    "Code",
    "Completion",
    "Curve",
    "Environment",
    "Estimate",
    "FailedPreconditionError",
    "InvalidArgumentError",
    "MetricPoint",
    "NotFoundError",
    "Output",
    "PermissionDeniedError",
    "Preview",
    "ResourceExhaustedError",
    "Study",
    "StudyState",
    "StudyStatus",
    "TensorBoardStatus",
    "Token",
    "Trial",
    "TrialState",
    "TuneryError",
    "UnauthenticatedError",
    "UnavailableError",
    "WorkerStatus",
    "connect",
    "parameters",
    "report",
    "seed",
]

_MODULES = {"Client": "client", "connect": "client", "Study": "study", "Trial": "trial"}


def __getattr__(name: str) -> object:
    """Loads gRPC on first need, so a program that only calls `report` never pays for it."""
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("tunery")
    if name not in __all__:
        raise AttributeError(f"module 'tunery' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tunery.{_MODULES.get(name, 'replies')}"), name)


def __dir__() -> list[str]:
    return __all__
