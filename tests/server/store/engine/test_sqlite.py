"""The oldest SQLite that tunery supports, as on RHEL 8, and the one before it."""

import os
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import sqlalchemy as sa

from tests import rig
from tunery.errors import TuneryError, UnavailableError
from tunery_server.store import studies
from tunery_server.store.engine import sqlite
from tunery_server.store.engine.database import Database

# conda-forge's build takes more variables than the default one did.
AS_RHEL_BUILDS_IT = """
import sqlite3, sqlite3.dbapi2
def connect(*arguments, connect=sqlite3.connect, **options):
    connection = connect(*arguments, **options)
    connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
    return connection
sqlite3.connect = sqlite3.dbapi2.connect = connect
"""

USE_ALL_THE_STORE = """
import sqlite3, sys, urllib.request, tunery
from tunery.home import home
from tests.rig import managed, spec
assert sqlite3.sqlite_version == "3.26.0"
with tunery.connect() as client:
    client.create_study(managed("echo loss=2; echo loss=1", 2, name="run", early_stopping="median")).wait().delete()
    study = client.create_study(spec(algorithm="sobol", early_stopping="median"))
    trials = study.suggest_many(1000, lease=None)
    for trial in trials[:3]:
        trial.report_many({step: {"loss": step % 7 or float("nan")} for step in range(100)})
    study.complete_many({trial: trial["x"] for trial in trials})
    assert study.curves([1, 2], max_points=20)[0].total == 100
    assert study.best_trial().metrics["loss"] < 0.01
    token = (home() / "token").read_text().strip()
    request = urllib.request.Request(client.dashboard_url().partition("#")[0] + "metrics")
    request.add_header("Authorization", f"Bearer {token}")
    reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    assert b'trials{state="succeeded"}' in reply.read()
"""


@pytest.fixture
def use_sqlite(monkeypatch, tmp_path):
    """For the processes that the test starts. This Python's own library gives the functions that the old one lacks."""

    def use(version):
        old = Path(os.environ.get("TUNERY_TEST_SQLITES", ""), version, "lib/libsqlite3.so.0")
        own = [each.path for each in psutil.Process().memory_maps() if "libsqlite3" in each.path]
        if not (old.exists() and own):
            rig.missing(f"needs SQLite {version} in TUNERY_TEST_SQLITES, and a Python that loads SQLite as a library")
        monkeypatch.setenv("LD_PRELOAD", f"{old} {own[0]}")
        rig.write_files(tmp_path / "site", {"sitecustomize.py": AS_RHEL_BUILDS_IT})
        monkeypatch.setenv("PYTHONPATH", f"{tmp_path / 'site'}:{rig.ROOT}")

    return use


needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it swaps the library by LD_PRELOAD")


@needs_linux
def test_the_oldest_supported_sqlite_does_all_that_tunery_asks(use_sqlite, tmp_path):
    use_sqlite("3.26.0")
    rig.python(USE_ALL_THE_STORE)
    rig.cli("export", "s", tmp_path / "study")
    rig.cli("import", tmp_path / "study", "--name", "again")
    rig.cli("backup", tmp_path / "backup")
    rig.cli("restore", tmp_path / "backup", "--db", tmp_path / "restored.db")


@needs_linux
def test_an_older_sqlite_is_refused_at_once(use_sqlite, home):
    use_sqlite("3.25.3")
    assert "has SQLite 3.25.3, and tunery needs 3.26 or later" in rig.cli("studies", code=1).stderr
    assert not (home / "tunery.db").exists()


def test_a_wrong_statement_is_no_outage_and_is_not_tried_again(manager, client, monkeypatch):
    tries = []

    def wrong(tx, *_):
        tries.append(tx)
        tx.execute(sa.text("SELEKT"))

    monkeypatch.setattr(studies, "page", wrong)
    with pytest.raises(TuneryError, match="the manager failed in ListStudies"):
        client.list_studies()
    assert (len(tries), manager.database.outages.present) == (1, "")


def test_commits_reach_the_drive_on_macos(tmp_path):
    with closing(Database(str(tmp_path / "db"))) as db, db.read() as tx:
        assert tx.exec_driver_sql("PRAGMA fullfsync").scalar() == 1


def test_writers_behind_a_locked_file_give_up_together(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.5)

    def write(_):
        with pytest.raises(UnavailableError, match="locked"), db.write():
            pass

    with closing(Database(str(tmp_path / "db"))) as db, closing(sqlite3.connect(tmp_path / "db")) as frozen:
        frozen.execute("BEGIN IMMEDIATE")
        with ThreadPoolExecutor(20) as threads:
            list(threads.map(write, range(20)))
        assert db._backend._writer._lockouts < 20
