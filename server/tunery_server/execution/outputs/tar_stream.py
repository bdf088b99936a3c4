"""Writes a selection of outputs as a tar stream, a piece at a time, which tarfile itself cannot do."""

import tarfile
from collections.abc import Iterator, Sequence

from tunery_workers.reading import Entry, Kind, OutputReader
from tunery_workers.reading.errors import whole

_TYPES = {Kind.FILE: tarfile.REGTYPE, Kind.FOLDER: tarfile.DIRTYPE, Kind.LINK: tarfile.SYMTYPE}


def archive(reader: OutputReader, entries: Sequence[Entry]) -> Iterator[bytes]:
    files = [entry for entry in entries if entry.kind is Kind.FILE]
    yield from (_header(entry) for entry in entries if entry.kind is Kind.FOLDER)
    for entry, content in zip(files, reader.read(files) if files else (), strict=True):
        yield _header(entry, content.size)
        yield from whole(content, entry.path)
        yield bytes(-content.size % tarfile.BLOCKSIZE)
    yield from (_header(entry) for entry in entries if entry.kind is Kind.LINK)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _header(entry: Entry, size: int = 0) -> bytes:
    member = tarfile.TarInfo(entry.path)
    member.type, member.size, member.mtime, member.linkname = _TYPES[entry.kind], size, entry.modified, entry.target
    member.mode = 0o600 | entry.readers
    if entry.executable or entry.kind is not Kind.FILE:
        member.mode |= (member.mode & 0o444) >> 2
    return member.tobuf(tarfile.PAX_FORMAT)
