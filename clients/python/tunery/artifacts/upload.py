"""Gets a study's folder to a manager that cannot see it."""

import tempfile
from collections.abc import Iterator

from tunery.artifacts.archive import identity, pack
from tunery.artifacts.chunk_reader import CHUNK_BYTES
from tunery.artifacts.git import git_state
from tunery.errors import InvalidArgumentError
from tunery.transport.connection import Connection
from tunery.v1 import manager_pb2 as pb
from tunery.v1.spec_pb2 import RunSpec


def send_directory(connection: Connection, run: RunSpec, *, dry: bool = False) -> None:
    """Sets `run.directory_digest` where the folder has to travel. Content that the manager has is not sent again.

    A manager that sees the folder takes its own snapshot.
    """
    if not run.directory:
        return
    if not (folder_id := identity(run.directory)):
        raise InvalidArgumentError(f"{run.directory} is not a folder", "run.directory")
    check = connection.call("CheckDirectory", pb.CheckDirectoryRequest(path=run.directory, identity=folder_id))
    if check.in_place:
        return
    with tempfile.TemporaryFile() as archive:
        run.directory_digest = pack(run.directory, archive, check.max_bytes)
        run.snapshot.code.CopyFrom(git_state(run.directory))

        def chunks() -> Iterator[pb.UploadDirectoryRequest]:
            archive.seek(0)
            while data := archive.read(CHUNK_BYTES):
                yield pb.UploadDirectoryRequest(data=data)

        if not (
            dry or connection.call("CheckDirectory", pb.CheckDirectoryRequest(digest=run.directory_digest)).uploaded
        ):
            connection.upload("UploadDirectory", chunks)
