"""Uploaded folders and snapshots: into the database, and out onto this manager's disk."""

import hashlib
import io
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tunery.artifacts.archive import check_upload, identity, stored_mark, unpack
from tunery.errors import InvalidArgumentError, ResourceExhaustedError
from tunery.v1.spec_pb2 import RunSpec
from tunery_server.store import directories
from tunery_server.store.engine import database
from tunery_server.store.engine.database import Database
from tunery_server.studies.spec.run_section import stored_archive

CHUNK_BYTES = 1 << 20
ANY_SIZE = 1 << 50
"""For an archive in the database, which was held to its limit on the way in."""


class Directories:
    def __init__(self, db: Database, home: Path, max_bytes: int, secret_files: Collection[Path] = ()) -> None:
        self._database = db
        self._root = home.absolute() / "directories"
        self.max_bytes = max_bytes
        self.secret_files = secret_files
        own = [Path(f"{db.file}{suffix}") for suffix in ("", "-wal", "-shm", ".hosts") if db.file]
        self.private = {path.resolve() for path in (home, *own, *secret_files)}
        """The manager's own files and folders, which are no study's code or data."""

    def has(self, digest: str, owner: str = "") -> bool:
        """A digest is no secret, so with an `owner` only their own uploads count."""
        with self._database.read() as tx:
            return directories.exists(tx, digest) and (not owner or directories.belongs_to(tx, digest, owner))

    def check_upload(self, run: RunSpec, owner: str = "") -> None:
        if run.directory_digest and not self.has(run.directory_digest, owner):
            by = f" by `{owner}`" if owner else ""
            raise InvalidArgumentError(f"nothing was uploaded under this digest{by}", "run.directory_digest")

    def check(self, run: RunSpec) -> None:
        self.check_upload(run)
        if not self.is_at_hand(run):
            raise InvalidArgumentError(f"{run.directory} is not a folder on the manager's machine", "run.directory")

    def is_at_hand(self, run: RunSpec) -> bool:
        is_all_stored = run.directory_digest or (run.snapshot.archive and not run.snapshot.data_folder)
        return bool(is_all_stored or not run.directory or identity(run.directory))

    def store(self, pieces: Iterable[bytes], owner: str = "") -> str:
        """Checks an upload, and keeps it."""
        with tempfile.TemporaryFile() as archive:
            for piece in pieces:
                archive.write(piece)
                # Files that do not compress grow a little in an archive.
                if archive.tell() > 2 * self.max_bytes + CHUNK_BYTES:
                    raise ResourceExhaustedError(f"an uploaded folder may hold {self.max_bytes:,} bytes at most")
            check_upload(archive, self.max_bytes)
            return self.keep(archive, owner)

    def keep(self, archive: io.BufferedRandom, owner: str = "") -> str:
        """Returns its digest. A chunk a transaction, so that a large archive holds up no other write."""
        archive.seek(0)
        digest = hashlib.file_digest(archive, "sha256").hexdigest()
        archive.seek(0)
        with self._database.write() as tx:
            directories.begin(tx, digest, database.now(tx))
        for number, data in enumerate(iter(lambda: archive.read(CHUNK_BYTES), b"")):
            with self._database.write() as tx:
                directories.put_chunk(tx, digest, number, data)
        with self._database.write() as tx:
            directories.finish(tx, digest)
            if owner:
                directories.credit(tx, digest, owner)
        return digest

    def read(self, digest: str, out: BinaryIO) -> None:
        with self._database.read() as tx:
            out.writelines(directories.chunks(tx, digest))

    def path(self, run: RunSpec, study_folder: str) -> Path | None:
        """Of the snapshot, or else of the folder in which trials run in place."""
        if run.snapshot.archive:
            return self._root / study_folder / f"snapshot-{run.snapshot.archive[:16]}"
        if run.directory_digest:
            return self._root / study_folder / run.directory_digest[:16]
        return Path(run.directory) if run.directory else None

    def unpack(self, run: RunSpec, study_folder: str) -> Path | None:
        target = self.path(run, study_folder)
        if (
            target is not None
            and (digest := stored_archive(run))
            and not (target.exists() and stored_mark(target).exists())
        ):
            self._unpack(digest, target)
        return target

    @contextmanager
    def borrowed(self, run: RunSpec) -> Iterator[Path | None]:
        """The folder of a study that may never be made. None for one that has not been uploaded."""
        if not (digest := stored_archive(run)):
            yield self.path(run, "")
        elif not self.has(digest):
            yield None
        else:
            with tempfile.TemporaryDirectory() as scratch:
                self._unpack(digest, target := Path(scratch, "directory"))
                yield target

    def remove(self, study_folder: str) -> None:
        shutil.rmtree(self._root / study_folder, ignore_errors=True)

    def _unpack(self, digest: str, target: Path) -> None:
        with tempfile.TemporaryFile() as archive:
            self.read(digest, archive)
            unpack(archive, target, ANY_SIZE)
        stored_mark(target).touch()
