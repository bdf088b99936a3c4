import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from tests import rig
from tunery_server.store.engine.database import Database
from tunery_server.store.engine.group_commit import driver_of
from tunery_server.store.engine.outages import OutageError


@pytest.fixture
def db(tmp_path):
    db = Database(str(tmp_path / "db"))
    with db.write() as tx:
        tx.exec_driver_sql("CREATE TABLE t (x)")
    yield db
    db.close()


def stored(db):
    with db.read() as tx:
        return tx.scalars(sa.text("SELECT x FROM t ORDER BY x")).all()


def share_a_commit(db, second):
    """The first writes 1, and ends only once the second is waiting. Returns how each ended, and what it then saw."""
    inside = threading.Event()

    def write(number, then):
        try:
            with db.write() as tx:
                tx.exec_driver_sql(f"INSERT INTO t VALUES ({number})")
                inside.set()
                then(tx)
        except Exception as error:
            return type(error), stored(db)
        return None, stored(db)

    with ThreadPoolExecutor() as threads:
        first = threads.submit(write, 1, lambda _: rig.until(lambda: db._backend._writer._queue))
        inside.wait()
        other = threads.submit(write, 2, second)
        return first.result(), other.result()


def test_none_is_answered_before_the_shared_commit(db):
    seen = []
    assert share_a_commit(db, lambda _: seen.append(stored(db))) == ((None, [1, 2]), (None, [1, 2]))
    assert seen == [[]]


def test_one_that_is_refused_takes_back_only_its_own_work(db):
    assert share_a_commit(db, lambda _: 1 / 0) == ((None, [1]), (ZeroDivisionError, [1]))


def test_a_commit_that_is_lost_fails_all_that_shared_it(db):
    def lose(tx):
        driver_of(tx).rollback()
        raise sqlite3.OperationalError("disk I/O error")

    assert share_a_commit(db, lose) == ((OutageError, []), (OutageError, []))
    assert (db.epoch, share_a_commit(db, bool)[0]) == (1, (None, [1, 2]))
