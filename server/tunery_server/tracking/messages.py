"""What the manager and the process that holds MLflow's client say to each other, as lines of JSON."""

import enum
from typing import Literal, NamedTuple

import pydantic


class Point(NamedTuple):
    step: int
    value: float
    time: float


class _Message(pydantic.BaseModel):
    # Most managers have no tracker, so the models are built at their first use.
    model_config = pydantic.ConfigDict(frozen=True, ser_json_inf_nan="constants", defer_build=True)


class RunName(_Message):
    """How a run is found again, and what it is first called."""

    experiment: str
    key: str
    edition: str = ""
    """A run can neither change a parameter nor lose a point. So one of another edition is deleted, and made anew."""
    title: str
    start_time: float
    parent: "RunName | None" = None


class Run(_Message):
    """As it should be in the tracker. Sending one twice changes nothing."""

    name: RunName
    status: Literal["SCHEDULED", "RUNNING", "FINISHED", "FAILED", "KILLED"]
    end_time: float | None = None
    parameters: dict[str, str] = {}
    tags: dict[str, str] = {}
    metrics: dict[str, list[Point]] = {}
    """The points that it may lack."""
    results: dict[str, Point] = {}
    """Metrics of which only the latest value matters. NaN takes back an earlier one."""


class PrivateStore(_Message):
    """What a trial's program has logged, for the trial's run."""

    name: RunName
    folder: str
    objective: str
    """Empty unless it was read from this store."""
    taken: list[str]
    """The metrics that the run has from another source."""


class Request(_Message):
    item: Run | PrivateStore
    forget: bool = False
    """Whether another manager may have written to the tracker since the last request."""


class Failure(enum.StrEnum):
    UNAVAILABLE = enum.auto()
    REJECTED = enum.auto()
    """The tracker works, and will never take this."""


class Reply(_Message):
    url: str = ""
    failure: Failure | None = None
    reason: str = ""
