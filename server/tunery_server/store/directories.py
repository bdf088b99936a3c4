"""Uploaded folders: archives in numbered chunks, under their SHA-256."""

import sqlalchemy as sa

from tunery_server.store.database import Transaction, Upsert
from tunery_server.store.tables import directories, directory_chunks, directory_uses

_TOUCH = Upsert(directories, "time")
_PUT_CHUNK = Upsert(directory_chunks)
_USE = Upsert(directory_uses)


def begin(tx: Transaction, digest: str, now: float) -> None:
    _TOUCH(tx, [{"digest": digest, "complete": False, "time": now}])


def put_chunk(tx: Transaction, digest: str, number: int, data: bytes) -> None:
    _PUT_CHUNK(tx, [{"digest": digest, "number": number, "data": data}])


def finish(tx: Transaction, digest: str) -> None:
    tx.execute(sa.update(directories).where(directories.c.digest == digest).values(complete=True))


def exists(tx: Transaction, digest: str) -> bool:
    return bool(tx.scalar(sa.select(directories.c.complete).where(directories.c.digest == digest)))


def chunk(tx: Transaction, digest: str, number: int) -> bytes | None:
    columns = directory_chunks.c
    data: bytes | None = tx.scalar(sa.select(columns.data).where(columns.digest == digest, columns.number == number))
    return data


def use(tx: Transaction, digest: str, study_id: int) -> None:
    """Keeps the archive for as long as the study."""
    _USE(tx, [{"digest": digest, "study_id": study_id}])


def unused(tx: Transaction, before: float) -> list[str]:
    used = sa.exists().where(directory_uses.c.digest == directories.c.digest)
    return list(tx.scalars(sa.select(directories.c.digest).where(directories.c.time < before, ~used)))


def remove(tx: Transaction, digest: str) -> None:
    for table in directories, directory_chunks:
        tx.execute(sa.delete(table).where(table.c.digest == digest))
