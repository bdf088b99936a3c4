"""Uploaded folders and snapshots: archives in numbered chunks, under their SHA-256."""

import hashlib
from collections.abc import Iterator
from itertools import count

import sqlalchemy as sa

from tunery.errors import UnavailableError
from tunery_server.store.engine.database import Transaction, Upsert, lock
from tunery_server.store.tables import directories, directory_chunks, directory_uploaders, directory_uses, studies

_TOUCH = Upsert(directories, "time")
_PUT_CHUNK = Upsert(directory_chunks)
_USE = Upsert(directory_uses)
_CREDIT = Upsert(directory_uploaders)


def begin(tx: Transaction, digest: str, now: float) -> None:
    _TOUCH(tx, [{"digest": digest, "complete": False, "time": now}])


def put_chunk(tx: Transaction, digest: str, number: int, data: bytes) -> None:
    _PUT_CHUNK(tx, [{"digest": digest, "number": number, "data": data}])


def finish(tx: Transaction, digest: str) -> None:
    tx.execute(sa.update(directories).where(directories.c.digest == digest).values(complete=True))


def exists(tx: Transaction, digest: str) -> bool:
    return bool(tx.scalar(sa.select(directories.c.complete).where(directories.c.digest == digest)))


def chunks(tx: Transaction, digest: str) -> Iterator[bytes]:
    for number in count():
        if (data := tx.scalar(sa.select(directory_chunks.c.data).filter_by(digest=digest, number=number))) is None:
            return
        yield data


def is_sound(tx: Transaction, digest: str) -> bool:
    hashed = hashlib.sha256()
    for data in chunks(tx, digest):
        hashed.update(data)
    return exists(tx, digest) and hashed.hexdigest() == digest


def use(tx: Transaction, digest: str, study_id: int) -> None:
    """Keeps the archive for as long as the study. Another study's deletion may just have taken it."""
    lock(tx, f"directory {digest}")
    if not exists(tx, digest):
        raise UnavailableError("the study's code was removed while it was being stored; try again")
    _USE(tx, [{"digest": digest, "study_id": study_id}])


def credit(tx: Transaction, digest: str, owner: str) -> None:
    _CREDIT(tx, [{"digest": digest, "owner": owner}])


def belongs_to(tx: Transaction, digest: str, owner: str) -> bool:
    """Whether they uploaded it, or have a study that uses it."""
    uploaded = sa.exists().where(directory_uploaders.c.digest == digest, directory_uploaders.c.owner == owner)
    uses = directory_uses.c
    used = sa.exists().where(uses.digest == digest, uses.study_id == studies.c.id, studies.c.owner == owner)
    return bool(tx.scalar(sa.select(uploaded | used)))


def unused(tx: Transaction, before: float) -> list[str]:
    used = sa.exists().where(directory_uses.c.digest == directories.c.digest)
    return list(tx.scalars(sa.select(directories.c.digest).where(directories.c.time < before, ~used)))


def remove_if_unused(tx: Transaction, digest: str) -> None:
    lock(tx, f"directory {digest}")
    if not tx.scalar(sa.select(sa.exists().where(directory_uses.c.digest == digest))):
        remove(tx, digest)


def remove(tx: Transaction, digest: str) -> None:
    for table in directories, directory_chunks, directory_uploaders:
        tx.execute(sa.delete(table).where(table.c.digest == digest))
