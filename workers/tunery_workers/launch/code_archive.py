"""Packs a job's directory, with the errors that a worker may raise."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tunery.artifacts import archive
from tunery.errors import InvalidArgumentError
from tunery_workers.interface import RefusedError, WorkerError


def pack(folder: Path, out: BinaryIO, max_bytes: int, way_out: str = "") -> str:
    """Returns the content's digest."""
    with refusing(folder, way_out):
        return archive.pack(folder, out, max_bytes)


@contextmanager
def refusing(folder: Path, way_out: str) -> Iterator[None]:
    """`way_out` says what else can be done about a folder that is too large."""
    try:
        yield
    except InvalidArgumentError as error:
        is_too_large = "the largest entries are" in error.problem
        advice = f"; or {way_out}" if way_out and is_too_large else ""
        raise RefusedError(error.problem + advice, "directory") from None
    except OSError as error:
        raise WorkerError(f"cannot pack {folder}: {error}") from None
