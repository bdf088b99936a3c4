"""What every reader says alike."""

from tunery_workers.interface import RefusedError, WorkerError


class NoFolderError(RefusedError):
    def __init__(self) -> None:
        super().__init__("its output folder is not there")


def replaced_by_link() -> RefusedError:
    return RefusedError("its output folder has been replaced by a link, which is not followed")


def changed(path: str) -> WorkerError:
    return WorkerError(f"{path} changed while it was being read; try again")
