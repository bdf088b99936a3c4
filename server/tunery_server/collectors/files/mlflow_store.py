"""Reads the metrics in a trial's private store: a folder in MLflow's file format, to which its program logs.

A metric is the file `EXPERIMENT/RUN/metrics/NAME`, with a line for each value: its time, the value and its step.
"""

import glob
import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from tunery_server.collectors.names import KnownNames
from tunery_server.collectors.points.builder import PointBuilder
from tunery_server.collectors.readings.reading import Reading
from tunery_server.collectors.report import COUNTED, AlignedStep, CollectorError, Finality, Report

MAX_OTHER_METRICS = 150
"""Besides the wanted ones, for which room must be left."""
PARENT_TAG = "tags/mlflow.parentRunId"
RUN_FILE, FAILED = "meta.yaml", "\nstatus: 4\n"


class LoggedValue(NamedTuple):
    time: float
    value: float
    step: int

    def follows(self, last: "LoggedValue | None") -> bool:
        """False for a copy of an earlier line. `log_model` writes those again, with their old times."""
        if last is None or self.step > last.step or self.time > last.time:
            return True
        return (self.time, self.step) == (last.time, last.step) and self.value != last.value


@dataclass
class LoggedSeries:
    """Turns one metric's values into reports.

    MLflow writes the step 0 where the program gives none. So values at step 0 are counted, until another step shows
    that they were the batches of a first epoch.
    """

    last: LoggedValue | None = None
    at_zero: int = 0
    gave_step: bool = False
    points: PointBuilder = field(default_factory=PointBuilder)

    def take(self, names: KnownNames, metric: str, logged: LoggedValue) -> list[Report]:
        last, self.last = self.last, logged
        line = f"logged to MLflow at step {logged.step}"
        reports: list[Report] = []
        reading = Reading("")
        reading.add(names, metric, logged.value)
        reading.step, reading.epoch = float(logged.step), None
        if not (reading.wanted or reading.others):
            return []
        if logged.step == 0 and not self.gave_step:
            count, self.at_zero = self.at_zero, self.at_zero + 1
            if count:
                return [Report({metric: logged.value}, float(count), AlignedStep(COUNTED, count), line=line)]
        elif not self.gave_step:
            self.gave_step = True
            if last and self.at_zero > 1:
                reports.append(Report({metric: last.value}, 0.0, discards=(metric,), finality=Finality.UNJUDGED))
        reading.finality = Finality.RUNNING if self.at_zero > 1 else Finality.PRINTED
        self.points.take(reading, reports)
        return [replace(report, line=line) for report in reports]


def folder_name(trial: int) -> str:
    """In its output folder. A trial that starts from another's outputs must not find its own store among them."""
    return f"mlruns-{trial}"


def metric_files(root: str) -> list[str]:
    """With the `RUN_FILE` of each run that has failed. `relay.sh` finds the same.

    Nested runs are left out: they hold parts of the work, such as folds, and not its result.
    """
    found: list[str] = []
    for folder in glob.glob("*/*/metrics", root_dir=root):
        paths = [os.path.join(top, name) for top, _, names in os.walk(os.path.join(root, folder)) for name in names]
        run = Path(root, folder).parent
        with suppress(OSError):
            if (run / RUN_FILE).is_file() and FAILED in (run / RUN_FILE).read_text(errors="replace"):
                paths.append(str(run / RUN_FILE))
        # Last, since a run is tagged before its first metric.
        if not (run / PARENT_TAG).exists():
            found += (os.path.relpath(path, root) for path in paths)
    return found


def metric_of(path: str) -> str:
    return path.split("/", 3)[-1]


def run_file_of(path: str) -> str:
    return "/".join([*path.split("/")[:2], RUN_FILE])


def admit(path: str, owners: dict[str, str], wanted: Collection[str]) -> bool:
    """Whether to read this file. `owners` has the file of each metric so far. Raises CollectorError."""
    if path == run_file_of(path):
        return True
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
    values = [LoggedValue(int(milliseconds) / 1000, float(value), int(step)) for milliseconds, value, step in fields]
    # With `synchronous=False`, several threads write them.
    return sorted(values, key=lambda each: (each.time, each.step)), rest
