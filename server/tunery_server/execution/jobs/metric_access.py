"""Decides how a study's source of metrics is reached on a worker, and refuses a pairing that cannot work."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tunery.studyfile.durations import to_seconds
from tunery_server.collectors.files import relay
from tunery_server.collectors.files.reader import FileChunk
from tunery_server.collectors.reader import FILE_SOURCES
from tunery_server.collectors.state import FilePositions
from tunery_server.execution.jobs import shared_files, working_folder
from tunery_server.studies.spec import metrics_section
from tunery_server.studies.spec.definition import Launch
from tunery_server.studies.spec.run_section import is_pinned
from tunery_workers import Job, RefusedError, Worker

SHORTEST_GAP = 0.2
REST_AFTER_SEARCH = 20
"""A search of a large folder is followed by this many times as long a rest."""


@dataclass
class SharedFiles:
    """The metric files of a run whose output folder the manager sees."""

    places: list[shared_files.Place]
    _due: float = 0

    def survey(self) -> FilePositions:
        return shared_files.survey(self.places)

    def read(
        self, marks: FilePositions | None, *, job_ended: bool
    ) -> tuple[list[FileChunk], FilePositions | None, bool]:
        """The new pieces, the marks after them, and whether there is more at once."""
        if marks is None or not (job_ended or time.monotonic() >= self._due):
            return [], marks, False
        started = time.monotonic()
        pieces, marks, more = shared_files.read(self.places, marks)
        self._due = 0 if more else started + max(SHORTEST_GAP, REST_AFTER_SEARCH * (time.monotonic() - started))
        return pieces, marks, more


def shared(worker: Worker[Any], launch: Launch, outputs: str, trial: int, has_parent: bool) -> SharedFiles | None:
    """None where the files are relayed. Only its job can tell a child's files from those that it copied."""
    metrics, has_own_folder = launch.metrics, is_pinned(launch.spec, worker.on_manager_host)
    if metrics.source not in FILE_SOURCES or metrics.path.startswith("/") or has_parent:
        return None
    is_out_of_sight = not worker.makes_working_folders or metrics_section.is_shared(metrics, launch.spec)
    if (folder := worker.output_folder(outputs)) is None or (has_own_folder and is_out_of_sight):
        return None
    places = [shared_files.Place(folder, metrics_section.file_location(metrics, str(folder), trial))]
    if has_own_folder:
        work = working_folder.locate(worker, launch.spec, "", str(folder), "")
        places.append(
            shared_files.Place(Path(work.root), metrics_section.file_location(metrics, work.path, trial), True)
        )
    return SharedFiles(places)


def relayed(worker: Worker[Any], launch: Launch, job: Job, output_dir: str, trial: int) -> list[relay.FileLocation]:
    """Where the job itself is to look for its metric files. The relay starts in the working folder."""
    metrics, spec = launch.metrics, launch.spec
    if metrics.source not in FILE_SOURCES or shared(worker, launch, job.outputs, trial, bool(job.parent)):
        return []
    places = [metrics_section.file_location(metrics, output_dir, trial)]
    if is_pinned(spec, worker.on_manager_host) and (
        second := metrics_section.in_working_folder(metrics, spec.directory, ".", trial)
    ):
        places.append(second)
    return places


def evaluates_apart(worker: Worker[Any], launch: Launch) -> bool:
    """Whether the evaluation is a job of its own. Otherwise it follows in the training's."""
    if launch.evaluation is None:
        return False
    metrics, problem = launch.metrics, worker.why_no_parents()
    has_command = metrics.command or metrics.shell_command
    if problem and (metrics.image or not has_command):
        field = "metrics.image" if has_command else "metrics.template"
        raise RefusedError(f"an evaluation job must see the training's outputs, and {problem}", field)
    if worker.machines() is not None:
        if metrics.resources.gpu > launch.spec.resources.gpu:
            problem = "here the evaluation gets the training's GPUs, so it cannot have more"
            raise RefusedError(problem, "metrics.resources.gpu")
        return True
    return not problem and (metrics_section.has_own_container(metrics) or not worker.reuses_jobs)


def wrapper(
    worker: Worker[Any], launch: Launch, job: str, files: list[relay.FileLocation], evaluate: tuple[str, ...]
) -> tuple[str, ...]:
    """What goes before the training's command, if anything must."""
    after = launch.evaluation is not None and not evaluates_apart(worker, launch)
    every = to_seconds(launch.metrics.every)
    if launch.spec.job and (launch.metrics.source in FILE_SOURCES or launch.evaluation):
        problem = "a job that a client launched can only print or push its metrics, since it is not tunery's to set up"
        raise RefusedError(problem, "metrics.source")
    if not (files or every or after):
        return ()
    first, second = (*files, None, None)[:2]
    return relay.wrapper(job, files=first, also=second, evaluate=evaluate, every=every, after=after)
