"""Reads a run's metric files where the manager sees its output folder and its working folder."""

import glob
import math
import os
import stat
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tunery_server.collectors.files import mlflow_store
from tunery_server.collectors.files.reader import MAX_FILES, FileChunk
from tunery_server.collectors.files.relay import FileLocation
from tunery_server.collectors.state import FilePositions
from tunery_workers.local import working_folder

MOST_BYTES = 2 << 20
END_BYTES = 4096


class Place(NamedTuple):
    folder: Path
    where: FileLocation
    is_working_folder: bool = False
    """`folder` is then its root."""


def survey(places: Sequence[Place]) -> FilePositions:
    """Before a run. What an earlier one wrote counts only if this one changes it."""
    return {name: (*stamp, 0, 0) for name, _, stamp in _files(places)}


def read(places: Sequence[Place], marks: FilePositions) -> tuple[list[FileChunk], FilePositions, bool]:
    """What is new, the marks for the next call, and whether there is more at once."""
    pieces, marks, room = [], dict(marks), MOST_BYTES
    for name, file, stamp in _files(places):
        size, changed, position, ends = marks.get(name, (-1, 0, 0, 0))
        # A file may be rewritten at the same size within one tick of the clock.
        if stamp == (size, changed) and not (position and places[0].where.kind == "file"):
            continue
        if stamp[0] < position or ends != _ends(file, position):
            position, ends = 0, 0
        data = os.pread(file.fileno(), min(room, stamp[0] - position), position)
        after = _ends(file, position + len(data))
        if ends != _ends(file, position):
            continue
        room -= len(data)
        marks[name] = (*(stamp if room else (0, 0)), position + len(data), after)
        pieces += [FileChunk(name, position, data)] if data else []
        if not room or len(pieces) > MAX_FILES:
            return pieces, marks, True
    return pieces, marks, False


def _ends(file: BinaryIO, size: int) -> int:
    count = min(size, END_BYTES)
    return zlib.crc32(os.pread(file.fileno(), count, 0) + os.pread(file.fileno(), count, size - count))


def _files(places: Sequence[Place]) -> Iterator[tuple[str, BinaryIO, tuple[int, int]]]:
    """Of two with one name, the newer."""
    found = sorted((changed, name, path) for place in places for changed, name, path in _find(place))
    for name, path in sorted({name: path for _, name, path in found}.items()):
        with suppress(OSError), open(path, "rb", 0, opener=_open_at_once) as file:
            if stat.S_ISREG((status := os.fstat(file.fileno())).st_mode):
                yield os.fsencode(name).decode(errors="replace"), file, (status.st_size, status.st_mtime_ns)


def _find(place: Place) -> list[tuple[int, str, Path]]:
    """Only inside the folder: a program may leave a link to a file of the manager's. Each with its time of change."""
    where, laid_out = place.where, _laid_out_at(place)
    if laid_out is None:
        return []
    if where.kind == "file":
        names = glob.glob(where.pattern, root_dir=where.root)
    elif where.kind == "mlflow":
        names = mlflow_store.metric_files(where.root)
    else:
        paths = (
            os.path.join(top, name) for top, _, names in os.walk(where.root) for name in names if "tfevents" in name
        )
        names = [os.path.relpath(path, where.root) for path in paths]
    top, root = os.path.realpath(place.folder), os.path.realpath(where.root)
    real = {name: Path(os.path.realpath(os.path.join(root, name))) for name in sorted(names)}
    # A link such as `latest` gives a file a second name. Its own is preferred, since that lasts.
    chosen = {path: name for name, path in real.items()}
    chosen |= {path: name for name, path in real.items() if path == Path(root, name)}
    found = []
    for path, name in chosen.items():
        with suppress(OSError):
            if path.is_relative_to(top) and (changed := path.stat().st_mtime_ns) > laid_out:
                found.append((changed, name, path))
    return found if _laid_out_at(place) == laid_out else []


def _laid_out_at(place: Place) -> float | None:
    """No file that a working folder began with is dated later. None while it is being laid out, or is not there."""
    if not place.is_working_folder:
        return -math.inf
    with suppress(OSError):
        if (place.folder / working_folder.READY).exists():
            return (place.folder / working_folder.HIGH).stat().st_mtime_ns
    return None


def _open_at_once(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOFOLLOW)
