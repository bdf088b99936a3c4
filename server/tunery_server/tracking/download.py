"""Brings a trial's private MLflow store from its worker."""

import itertools
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tunery.errors import NotFoundError
from tunery_server.collectors.files import mlflow_store
from tunery_server.execution.outputs import selection
from tunery_server.execution.pool.registry import WorkerPool
from tunery_server.store.records import RunRecord
from tunery_workers import WorkerError
from tunery_workers.reading import Kind
from tunery_workers.reading.errors import NoFolderError, whole
from tunery_workers.reading.reader import MAX_ENTRIES


def download_store(
    pool: WorkerPool, run: RunRecord, outputs: str, target: Path, while_waiting: Callable[[], None]
) -> Path | None:
    """Its files alone, and no link. None if the program logged nothing. Raises WorkerError."""
    member = pool.members.get(run.worker)
    if member is None:
        raise WorkerError(f"this manager has no worker `{run.worker}`")
    folder = member.worker.output_folder(outputs)
    if run.host not in ("", member.host) and not (folder and folder.is_dir()):
        raise WorkerError(f"they are on the machine {run.host}")

    def is_wanted() -> bool:
        while_waiting()
        return True

    store = mlflow_store.folder_name(run.trial)
    with suppress(NoFolderError, NotFoundError), member.worker.open_outputs(outputs, run.machine, is_wanted) as reader:
        found = (each for each in reader.entries() if each.path.startswith(f"{store}/") and each.kind is not Kind.LINK)
        entries = selection.select(itertools.islice(found, MAX_ENTRIES), (), [store]).entries
        for entry in entries:
            if entry.kind is Kind.FOLDER:
                (target / entry.path).mkdir()
        files = [entry for entry in entries if entry.kind is Kind.FILE]
        for entry, content in zip(files, reader.read(files) if files else (), strict=True):
            with open(target / entry.path, "wb") as file:
                for piece in whole(content, entry.path):
                    file.write(piece)
                    while_waiting()
        return target / store
    return None
