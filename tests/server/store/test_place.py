import pytest

from tunery_server.store.place import Move, move_between

FILE = {"machine": "a", "path": "/a", "inode": "1"}
SERVER = {"cluster": "7", "database": "5", "timeline": "1", "address": "db:5432"}
CASES = {
    "first seen": ({}, FILE, Move.NONE),
    "renamed": (FILE, FILE | {"path": "/b"}, Move.NONE),
    "opened from another login node": (FILE, FILE | {"machine": "b"}, Move.NONE),
    "put back in its place": (FILE, FILE | {"inode": "2"}, Move.REPLACED),
    "copied to another folder": (FILE, FILE | {"path": "/b", "inode": "2"}, Move.COPIED),
    "copied to another machine": (FILE, FILE | {"machine": "b", "inode": "2"}, Move.COPIED),
    "loaded into PostgreSQL": (FILE, SERVER, Move.COPIED),
    "reached by another address": (SERVER, SERVER | {"address": "10.0.0.1:5432"}, Move.NONE),
    "read on a standby": (SERVER, {"cluster": "7", "database": "5", "address": "standby:5432"}, Move.NONE),
    "failed over": (SERVER, SERVER | {"timeline": "2"}, Move.REPLACED),
    "recovered beside the original": (SERVER, SERVER | {"timeline": "2", "address": "scratch:5432"}, Move.COPIED),
    "dumped into another database": (SERVER, SERVER | {"database": "6"}, Move.COPIED),
    "dumped into another server of the same name": (SERVER, SERVER | {"cluster": "8"}, Move.COPIED),
}


@pytest.mark.parametrize("case", CASES)
def test_what_a_change_of_place_means(case):
    before, now, move = CASES[case]
    assert move_between(before, now) is move
