import errno
import os
from unittest.mock import Mock

import pytest
import sqlalchemy as sa

from tunery_server.store.place import Move, address_of, move_between, updated

FILE = {"machine": "a", "path": __file__, "inode": 1}
SERVER = {"cluster": "7", "database": "5", "table": "9", "timeline": "1", "started": "100", "addresses": ["db:5432"]}
OTHER_ADDRESS = SERVER | {"addresses": ["10.0.0.1:5432"]}
CASES = {
    "first seen": ({}, FILE, Move.NONE),
    "renamed": (FILE, FILE | {"path": "/b"}, Move.NONE),
    "opened from another login node": (FILE, FILE | {"machine": "b"}, Move.NONE),
    "put back in its place": (FILE, FILE | {"inode": 2}, Move.REPLACED),
    "moved to another disk": (FILE | {"path": "/gone/tunery.db"}, FILE | {"inode": 2}, Move.REPLACED),
    "copied to another folder": (FILE, FILE | {"path": "/b", "inode": 2}, Move.COPIED),
    "copied to another machine": (FILE, FILE | {"machine": "b", "inode": 2}, Move.COPIED),
    "loaded into PostgreSQL": (FILE, SERVER, Move.COPIED),
    "reached by another address": (SERVER, OTHER_ADDRESS, Move.NONE),
    "restarted": (SERVER, SERVER | {"started": "200"}, Move.NONE),
    "restarted, with two addresses": (updated(SERVER, OTHER_ADDRESS), SERVER | {"started": "200"}, Move.NONE),
    "a function is withheld": (SERVER, {fact: SERVER[fact] for fact in SERVER.keys() - {"cluster"}}, Move.NONE),
    "failed over": (SERVER, SERVER | {"timeline": "2", "started": "50"}, Move.REPLACED),
    "restored over itself": (SERVER, SERVER | {"table": "10"}, Move.REPLACED),
    "a base backup beside the original": (SERVER, OTHER_ADDRESS | {"started": "200"}, Move.COPIED),
    "dumped into another database": (SERVER, SERVER | {"database": "6"}, Move.COPIED),
    "dumped into another server of the same name": (SERVER, SERVER | {"cluster": "8"}, Move.COPIED),
}


@pytest.mark.parametrize("case", CASES)
def test_what_a_change_of_place_means(case):
    before, now, move = CASES[case]
    assert move_between(before, now) is move


def test_a_file_that_may_not_be_looked_at_has_not_moved(monkeypatch):
    before, now, _ = CASES["moved to another disk"]
    with monkeypatch.context() as patch:  # No folder is closed to root.
        patch.setattr(os, "lstat", Mock(side_effect=OSError(errno.EACCES, "Permission denied")))
        move = move_between(before, now)
    assert move is Move.COPIED


@pytest.mark.parametrize(
    ("url", "variable", "address", "is_local"),
    [
        ("db.invalid:5433/x", "", "db.invalid:5433", False),
        ("/x?host=127.0.0.1:5441&host=db.invalid:5442", "", "127.0.0.1,db.invalid:5441,5442", False),
        ("/x?host=localhost,::1&port=1,2", "", "localhost,::1:1,2", True),
        ("/x?host=/run/postgresql", "", "/run/postgresql:", True),
        ("/x", "", ":", True),
        ("/x", "db.invalid", "db.invalid:", False),
    ],
)
def test_an_address_is_the_urls_whichever_host_answers(url, variable, address, is_local, monkeypatch):
    monkeypatch.setenv("PGHOST", variable)
    monkeypatch.delenv("PGPORT", raising=False)
    found, _, machine = address_of(sa.create_engine(f"postgresql+psycopg://{url}")).partition(" on ")
    assert (found, bool(machine)) == (address, is_local)
