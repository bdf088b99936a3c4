"""Reads the metrics in a trial's private store: a folder in MLflow's file format, to which its program logs.

A metric is the file `EXPERIMENT/RUN/metrics/NAME`, with a line for each value: its time, the value and its step.
"""

import glob
import os
from collections.abc import Collection
from typing import NamedTuple

from tunery_server.collectors.report import CollectorError

MAX_OTHER_METRICS = 150
"""Besides the wanted ones, for which room must be left."""
PARENT_TAG = "tags/mlflow.parentRunId"


class LoggedValue(NamedTuple):
    time: float
    value: float
    step: int

    def follows(self, last: "LoggedValue | None") -> bool:
        """False for a copy of an earlier line. `log_model` writes those again, with their old times."""
        if last is None or self.step > last.step or self.time > last.time:
            return True
        return (self.time, self.step) == (last.time, last.step) and self.value != last.value


def folder_name(trial: int) -> str:
    """In its output folder. A trial that starts from another's outputs must not find its own store among them."""
    return f"mlruns-{trial}"


def metric_files(root: str) -> list[str]:
    """Those of nested runs are left out: they hold parts of the work, such as folds, and not its result."""
    found: list[str] = []
    for folder in glob.glob("*/*/metrics", root_dir=root):
        paths = [os.path.join(top, name) for top, _, names in os.walk(os.path.join(root, folder)) for name in names]
        # Second, since a run is tagged before its first metric.
        if not os.path.exists(os.path.join(root, os.path.dirname(folder), PARENT_TAG)):
            found += (os.path.relpath(path, root) for path in paths)
    return found


def metric_of(path: str) -> str:
    return path.split("/", 3)[-1]


def admit(path: str, owners: dict[str, str], wanted: Collection[str]) -> bool:
    """Whether to read this file. `owners` has the file of each metric so far. Raises CollectorError."""
    metric = metric_of(path)
    if metric not in wanted:
        has_room = metric in owners or len(owners) < MAX_OTHER_METRICS
        return has_room and owners.setdefault(metric, path) == path
    if owners.setdefault(metric, path) != path:
        raise CollectorError(
            f"it logged `{metric}` in two MLflow runs, and either could be the result; log it in one, "
            "and start the others inside that with `nested=True`"
        )
    return True


def read_values(data: bytes) -> tuple[list[LoggedValue], bytes]:
    """Those of the whole lines, and the rest. Raises ValueError."""
    *lines, rest = data.split(b"\n")
    fields = (line.split()[:3] for line in lines)
    return [
        LoggedValue(int(milliseconds) / 1000, float(value), int(step)) for milliseconds, value, step in fields
    ], rest
