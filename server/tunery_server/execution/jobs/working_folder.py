"""Decides where a job's working folder lies, and what it is made of."""

import os
from pathlib import Path, PurePosixPath
from typing import Any

from tunery.v1.spec_pb2 import RunSpec
from tunery_server.collectors.files import relay
from tunery_workers import Worker
from tunery_workers.interface import WORKING_SUFFIX, WorkingFolder

LEVELS = 3
"""How many of the folders above the study's a program can reach by `..`."""


def data_folder(run: RunSpec) -> str:
    """On the manager's disk. A study that is only previewed has no snapshot yet."""
    if run.HasField("snapshot"):
        return run.snapshot.data_folder
    return "" if run.directory_digest else run.directory or os.getcwd()


def inner_path(data: str, run: RunSpec) -> str:
    """It ends as the study's folder does, for a program that goes by its name."""
    names = PurePosixPath(data).parts[1:][-LEVELS:] if data else PurePosixPath(run.directory).parts[1:][-1:]
    return "/".join(names) or "code"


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
