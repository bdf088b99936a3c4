"""Gets a study's folder to a manager that cannot see it."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tunery.artifacts.archive import about_credentials, identity, list_folder, pack_chosen
from tunery.artifacts.chunk_reader import CHUNK_BYTES
from tunery.artifacts.git import git_state
from tunery.errors import InvalidArgumentError
from tunery.transport.connection import Connection
from tunery.v1 import manager_pb2 as pb
from tunery.v1.spec_pb2 import RunSpec


def send_directory(connection: Connection, run: RunSpec, *, dry: bool = False) -> list[str]:
    """Sets `run.directory_digest` where the folder has to travel. Content that the manager has is not sent again.

    A manager that sees the folder takes its own snapshot. Returns warnings.
    """
    if not run.directory:
        return []
    if not (folder_id := identity(run.directory)):
        raise InvalidArgumentError(f"{run.directory} is not a folder", "run.directory")
    check = connection.call("CheckDirectory", pb.CheckDirectoryRequest(path=run.directory, identity=folder_id))
    if check.in_place:
        return []
    listing = list_folder(root := Path(run.directory).resolve(), check.max_bytes)
    with tempfile.TemporaryFile() as archive:
        run.directory_digest = pack_chosen(root, listing.names, {}, archive)
        run.snapshot.code.CopyFrom(git_state(run.directory))
        if not dry:
            upload_archive(connection, archive, run.directory_digest)
    return about_credentials(listing.credentials)


def upload_archive(connection: Connection, archive: BinaryIO, digest: str) -> None:
    """Unless the manager has it."""

    def chunks() -> Iterator[pb.UploadDirectoryRequest]:
        archive.seek(0)
        while data := archive.read(CHUNK_BYTES):
            yield pb.UploadDirectoryRequest(data=data)

    if not connection.call("CheckDirectory", pb.CheckDirectoryRequest(digest=digest)).uploaded:
        connection.upload("UploadDirectory", chunks)
