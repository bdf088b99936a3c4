"""The Python environments that a study's runs had, each stored once."""

import hashlib
import json
from typing import NamedTuple

import sqlalchemy as sa

from tunery_server.store.engine.database import Transaction, Upsert
from tunery_server.store.tables import environments

_ADD = Upsert(environments)


class PythonEnvironment(NamedTuple):
    interpreter: str
    version: str
    packages: dict[str, str]


def add(tx: Transaction, study_id: int, environment: PythonEnvironment) -> str:
    """Returns its digest."""
    digest = hashlib.sha256(json.dumps(environment, sort_keys=True).encode()).hexdigest()[:32]
    _ADD(tx, [{"study_id": study_id, "digest": digest, **environment._asdict()}])
    return digest


def find(tx: Transaction, study_id: int, digest: str) -> PythonEnvironment | None:
    columns = (environments.c[name] for name in PythonEnvironment._fields)
    row = tx.execute(sa.select(*columns).filter_by(study_id=study_id, digest=digest)).first() if digest else None
    return PythonEnvironment(*row) if row else None
