"""Decides where a job's working folder lies, and what it is made of."""

import glob
import os
from pathlib import Path, PurePosixPath
from typing import Any

from tunery.v1.spec_pb2 import METRICS_SOURCE_FILE, RunSpec
from tunery_server.collectors.files import relay
from tunery_server.studies.spec import metrics_section
from tunery_server.studies.spec.definition import Launch
from tunery_server.studies.spec.run_section import LEVELS_ABOVE
from tunery_workers import Worker
from tunery_workers.interface import WORKING_SUFFIX, WorkingFolder
from tunery_workers.local.working_folder import DATA_SCRIPT, read_layout

MOST_OMITTED = 300


def data_folder(run: RunSpec) -> str:
    """On the manager's disk. A study that is only previewed has no snapshot yet."""
    if run.HasField("snapshot"):
        return run.snapshot.data_folder
    return "" if run.directory_digest else run.directory or os.getcwd()


def inner_path(data: str, run: RunSpec) -> str:
    """It ends as the study's folder does, for a program that goes by its name."""
    names = PurePosixPath(data).parts[1:] if data else PurePosixPath(run.directory).parts[1:][-1:]
    return "/".join([*["_"] * LEVELS_ABOVE, *names][-LEVELS_ABOVE:])


def locate(worker: Worker[Any], run: RunSpec, job: str, output_dir: str, machine: str) -> WorkingFolder:
    """For a `run` section that `is_pinned`."""
    root, inner, data = "", ".", ""
    if not worker.unpacks_for_each_job or (worker.reuses_jobs and machine):
        root = output_dir + WORKING_SUFFIX if worker.makes_working_folders else f"/tmp/tunery-{job}"
        data = (worker.path_in_job(Path(folder)) or "") if (folder := data_folder(run)) else ""
        inner = inner_path(data, run)
    return WorkingFolder(
        root=root, inner=inner, outputs=output_dir, data=data, shared=tuple(run.shared), mark=relay.mark(job)
    )


def old_metric_files(launch: Launch, snapshot: Path | None, trial: int) -> tuple[str, ...]:
    """Those that came with the code. A program that appends to one would pass its rows off as the trial's own."""
    run = launch.spec
    if launch.metrics.source != METRICS_SOURCE_FILE or not (snapshot and run.HasField("snapshot")):
        return ()
    if not (where := metrics_section.in_working_folder(launch.metrics, run.directory, ".", trial)):
        return ()
    paths = [path for path in glob.glob(where.pattern, root_dir=snapshot) if (snapshot / path).is_file()]
    if run.snapshot.data_folder and (snapshot / DATA_SCRIPT).exists():
        _, copied, linked, _ = read_layout(str(snapshot))
        paths += (path for path in (*copied, *linked) if PurePosixPath("/", path).match(f"/{where.pattern}"))
    return tuple(sorted(path for path in paths if path.isprintable() and path != run.config)[:MOST_OMITTED])
