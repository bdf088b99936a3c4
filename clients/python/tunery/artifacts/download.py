"""Takes a trial's outputs from the manager. Nothing gets its name until everything has arrived."""

import itertools
import posixpath
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from datetime import UTC
from pathlib import Path

from tunery.artifacts.chunk_reader import as_file, take
from tunery.artifacts.download_folder import DownloadFolder
from tunery.errors import TuneryError
from tunery.replies import Output
from tunery.transport.connection import Connection
from tunery.v1 import manager_pb2 as pb
from tunery.warning import warn

Progress = Callable[[int, int], None]
"""Takes the bytes that have arrived, and how many are expected."""


def list_outputs(connection: Connection, request: pb.FetchOutputsRequest) -> list[Output]:
    request.list_only = True
    with closing(connection.replies("FetchOutputs", request)) as replies:
        return _read_list(replies)[0]


def fetch(
    connection: Connection, request: pb.FetchOutputsRequest, folder: Path, overwrite: bool, progress: Progress | None
) -> list[Output]:
    with DownloadFolder(folder, overwrite) as target, closing(connection.replies("FetchOutputs", request)) as replies:
        outputs, data = _read_list(replies)
        _check(outputs)
        target.plan(outputs)
        files = {each.path: each for each in outputs if each.kind == "file"}
        done, total = 0, sum(each.size for each in files.values())

        def counted(chunks: Iterable[bytes]) -> Iterator[bytes]:
            nonlocal done
            for chunk in chunks:
                yield chunk
                done += len(chunk)
                if progress:
                    progress(done, max(done, total))

        try:
            with tarfile.open(fileobj=as_file(data), mode="r|", bufsize=1 << 16) as archive:
                for member in filter(tarfile.TarInfo.isreg, archive):
                    if files.pop(member.name, None) and (file := archive.extractfile(member)):
                        chunks = counted(take(file, member.size))
                        target.stage(member.name, chunks, member.mode, member.mtime)
        except tarfile.TarError as error:
            raise TuneryError(f"the manager's archive is broken ({error}); nothing was written") from None
        # The stream's status comes last.
        for _ in data:
            pass
        if files:
            raise TuneryError(f"the manager did not send {next(iter(files))}; nothing was written")
        target.commit()
    return outputs


def _read_list(replies: Iterator[pb.FetchOutputsResponse]) -> tuple[list[Output], Iterator[bytes]]:
    """With the archive that follows it."""
    outputs: list[Output] = []
    for reply in replies:
        if reply.data:
            return outputs, (each.data for each in itertools.chain([reply], replies))
        warn(reply.warnings)
        outputs += (
            Output(
                path=each.path,
                kind=pb.OutputKind.Name(each.kind).removeprefix("OUTPUT_KIND_").lower(),
                size=each.size,
                target=each.target,
                update_time=each.update_time.ToDatetime(UTC),
            )
            for each in reply.entries
        )
    return outputs, iter(())


def _check(outputs: Sequence[Output]) -> None:
    """The manager has seen to all this, but it is not this machine."""
    kinds = {"": "folder"}
    for each in outputs:
        folder, _, name = each.path.rpartition("/")
        is_plain = name not in ("", ".", "..") and "\0" not in name and not each.path.startswith("/")
        if not is_plain or kinds.get(folder) != "folder" or each.path in kinds:
            raise TuneryError(f"the manager sent the name {each.path!r}, which is not safe; nothing was written")
        kinds[each.path] = each.kind
    for each in (each for each in outputs if each.kind == "link"):
        folder = f"/{posixpath.dirname(each.path)}"
        end = posixpath.normpath(posixpath.join(folder, each.target))
        # The shortest path to something that is no link passes through none, and never leaves the top.
        if kinds.get(end[1:]) not in ("file", "folder") or each.target != posixpath.relpath(end, folder):
            raise TuneryError(f"the manager sent the link {each.path!r}, which is not safe; nothing was written")
