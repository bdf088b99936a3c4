"""Sends a study's directory to a host, once for each version of its content."""

import asyncio
import hashlib
import itertools
import os
import shlex
import tempfile
import uuid
from collections import defaultdict
from pathlib import Path
from typing import BinaryIO, cast

from tunery_workers.interface import CodeLimit, WorkerError
from tunery_workers.launch import code_archive
from tunery_workers.launch.script import UNTAR
from tunery_workers.local import disk
from tunery_workers.shell.host import Host

MAX_FINGERPRINTED = 20_000


class DirectoryUploader:
    def __init__(self, limit: CodeLimit) -> None:
        self._limit = limit
        self._versions: dict[Path, tuple[str | None, str]] = {}
        self._locks: defaultdict[tuple[str, str], asyncio.Lock] = defaultdict(asyncio.Lock)

    def pack(self, folder: Path, out: BinaryIO) -> str:
        """Returns the content's version."""
        fingerprint = _fingerprint(folder)
        version = code_archive.pack(folder, out, *self._limit)[:32]
        self._versions[folder] = fingerprint, version
        return version

    async def upload(self, folder: Path, host: Host, study: str) -> str:
        """Returns where the host has it."""
        parent = f"{await host.root()}/directories/{study}"
        async with self._locks[host.name, study]:
            fingerprint, version = self._versions.get(folder, (None, ""))
            is_same = fingerprint and fingerprint == await asyncio.to_thread(_fingerprint, folder)
            if is_same and await _exists(host, f"{parent}/{version}"):
                return f"{parent}/{version}"
            with tempfile.TemporaryFile() as archive:
                version = await asyncio.to_thread(self.pack, folder, cast(BinaryIO, archive))
                if not await _exists(host, f"{parent}/{version}"):
                    archive.seek(0)
                    if (
                        reply := await host.connection.run_in_new_session(_unpack_command(parent, version), archive)
                    ).code:
                        # The last line of tar says only that it failed.
                        reason = "its disk is full" if disk.complains(reply.output) else reply.last_line
                        raise WorkerError(f"cannot send {folder} to {host.name}: {reason}")
            return f"{parent}/{version}"


async def _exists(host: Host, path: str) -> bool:
    return (await host.connection.run(f"test -d {shlex.quote(path)}")).code == 0


def _unpack_command(parent: str, version: str) -> str:
    """The folder appears whole, also where hosts share it and unpack at once."""
    draft = f".new-{uuid.uuid4().hex}"
    return (
        f"(umask 077; mkdir -p {shlex.quote(parent)}) && cd {shlex.quote(parent)} || exit; "
        f"mkdir -p {draft}/{version} && (cd {draft}/{version} && {UNTAR} -) && mv {draft}/{version} .; "
        f"rm -rf {draft}; test -d {version}"
    )


def _fingerprint(folder: Path) -> str | None:
    """Changes whenever the content may have, and reads no file. None where that cannot be told cheaply."""
    digest = hashlib.sha256()
    seen = itertools.count()
    try:
        for parent, folders, files in os.walk(folder):
            folders[:] = [] if "pyvenv.cfg" in files else sorted(set(folders) - {".git", "__pycache__"})
            for name in (*folders, *sorted(files)):
                status = os.lstat(path := os.path.join(parent, name))
                digest.update(ascii((path, status.st_ino, status.st_size, status.st_ctime_ns)).encode())
                if next(seen) > MAX_FINGERPRINTED:
                    return None
    except OSError:
        return None
    return digest.hexdigest()
