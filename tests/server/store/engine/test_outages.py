import logging
from contextlib import closing

import pytest
import sqlalchemy as sa

from tests import disks
from tests.rig import gated, managed, open_gate, pid_of, spec, starts, until
from tunery.errors import FailedPreconditionError, UnavailableError
from tunery_migrations import VERSION_TABLE
from tunery_server.store import backup
from tunery_server.store.engine import outages
from tunery_server.store.engine.database import Database


@pytest.fixture
def disk(tmp_path):
    with disks.mounted(tmp_path / "disk", "8m") as disk:
        yield disk


@pytest.fixture
def database(disk):
    return f"sqlite:///{disk.path}/tunery.db"


def test_a_full_disk_is_said_once_and_costs_no_result(start_manager, connect, disk, tmp_path, caplog, monkeypatch):
    manager = start_manager(embedded=True)
    client, impatient = connect(manager), connect(manager, patience=0)
    study = client.create_study(managed(gated(tmp_path), trials=2, budget={"parallel": 1}))
    watching = study.watch()
    next(watching)
    pid_of(tmp_path, 1)
    by_hand = impatient.create_study(spec(name="by-hand"))
    acknowledged = []

    def add():
        acknowledged.append(by_hand.add_trial({"x": len(acknowledged) / 1000}, {"loss": 1}).number)

    add()
    disk.fill()
    with pytest.raises(UnavailableError, match=r"^the database .* its disk is full"):  # noqa: PT012
        for _ in range(1000):
            add()
    with pytest.raises(FailedPreconditionError, match=r"backup\.db: its disk is full"):
        backup.back_up(manager.database, disk.path / "backup.db", overwrite=False)
    assert not [*disk.path.glob("backup*"), *disk.path.glob(".tunery*")]

    open_gate(tmp_path)
    assert next(status for status, _ in watching if "its disk is full" in status.message).state == "active"
    until(lambda: manager.database.outages.counts["full"] > 3)
    assert [trial.number for trial in by_hand.list_trials()] == acknowledged

    monkeypatch.setattr(outages, "QUIET", 600)
    disk.free()
    *_, (last, _) = watching
    assert (last.state, last.message, starts(tmp_path)) == ("succeeded", "reached max_trials (2)", [1, 2])
    assert [(trial.state, "disk" in trial.message) for trial in study.list_trials()] == [("succeeded", False)] * 2
    assert [(worker.health, worker.last_error) for worker in client.list_workers()] == [("healthy", "")]
    monkeypatch.setattr(outages, "QUIET", 0)
    add()
    assert [trial.number for trial in by_hand.list_trials()] == acknowledged
    warnings = [getattr(each, "event", each.message) for each in caplog.records if each.levelno >= logging.WARNING]
    assert warnings == ["database_full", "database_recovered"]


def test_no_lease_lapses_while_the_database_fails(manager, client, monkeypatch):
    study = client.create_study(spec())
    study.suggest(lease=600)
    monkeypatch.setattr(outages, "QUIET", 600)
    manager.database.outages.explain(OSError("gone"))
    with manager.database.write() as tx:
        tx.execute(sa.text("UPDATE trials SET lease_expiry = 1"))
        tx.execute(sa.text("UPDATE studies SET next_lapse = 1, due_time = 1"))
    assert study.suggest().number == 2
    monkeypatch.setattr(outages, "QUIET", 0)
    assert study.suggest().number == 1


def test_postgresqls_word_for_a_full_disk_is_known(postgres):
    with (
        closing(Database(postgres)) as database,
        pytest.raises(UnavailableError, match="its disk is full"),
        database.write() as tx,
    ):
        tx.exec_driver_sql("DO $$ BEGIN RAISE disk_full; END $$")


class TestOnBothDatabases:
    @pytest.fixture(params=["sqlite", "postgresql"])
    def database(self, request, home):
        return request.getfixturevalue("postgres") if request.param == "postgresql" else f"sqlite:///{home}/tunery.db"

    def test_a_manager_stops_writing_once_a_newer_one_has_migrated_its_database(self, manager, connect):
        study = connect(manager, patience=0).create_study(spec())
        with manager.database.write() as tx:
            tx.execute(sa.text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
        until(lambda: manager.database.fault is outages.Fault.UPGRADED)
        with pytest.raises(UnavailableError, match="upgraded by a newer tunery"):
            study.suggest()
