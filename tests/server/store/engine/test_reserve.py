"""Stopping and deleting studies while the database's disk is full."""

import os
import sqlite3
import subprocess
import tempfile
from contextlib import closing, suppress

import pytest

import tunery
from tests import disks, rig
from tests.rig import cli, is_gone, managed, pid_of, spec, until
from tunery.errors import UnavailableError
from tunery_server.store.engine import monitor, postgresql_reserve

LOG = "head -c 2000000 /dev/urandom | base64; echo loss=1"


@pytest.fixture
def disk(tmp_path):
    with disks.mounted(tmp_path / "disk") as disk:
        yield disk


@pytest.fixture
def database(disk):
    return f"sqlite:///{disk.path}/tunery.db"


def flood(folder):
    printing = "for _ in $(seq 300); do head -c 5000 /dev/urandom | base64; sleep 0.05; done"
    return f'echo $$ > "{folder}/pid-$TUNERY_TRIAL"; {printing}; sleep 600'


def refusing(client):
    """Writes until not even a small write finds room."""
    study = client.get_study("by-hand")
    with pytest.raises(UnavailableError, match="its disk is full"):  # noqa: PT012
        for number in range(10_000):
            study.add_trial({"x": number / 10_000}, {"loss": 1}, reports={step: {"loss": 1} for step in range(50)})


def rows_of_deleted_studies(disk):
    with closing(sqlite3.connect(disk.path / "tunery.db")) as connection:
        return connection.execute("SELECT id FROM studies WHERE name IS NULL").fetchall()


def add_studies(client, folder):
    client.create_study(spec(name="by-hand"))
    client.create_study(managed(LOG, name="large")).wait()
    # Its log finds no room either, and it comes first in each of the manager's passes.
    for name in "neighbour", "flood":
        client.create_study(managed(flood(rig.write_files(folder / name, {})), name=name))
        job = pid_of(folder / name, 1)
    return job


def test_stop_and_delete_work_after_a_restart_beside_a_writer_that_takes_all_room(
    serve, connect, database, disk, spawn, tmp_path
):
    (tmp_path / "config.yaml").write_text("workers: {local: {slots: 2, poll_interval: 0.05}}")
    served = serve("--db", database, "--config", tmp_path / "config.yaml")
    job = add_studies(connect(served), tmp_path)
    writer = spawn("sh", "-c", f"while :; do cat /dev/zero >> {disk.path}/.filler 2> /dev/null; sleep 0.01; done")
    refusing(connect(served, patience=0))
    until(lambda: spawn(rig.TUNERY, "health", "--address", served.address).wait())  # It probes once a second.
    assert "its database's disk is full" in cli("health", "--address", served.address, code=1).stderr
    served.process.terminate()
    served.process.wait()
    served.start()
    client = connect(served)
    acknowledged = len(client.get_study("by-hand").list_trials())
    client.get_study("flood").stop()
    until(lambda: is_gone(job))
    for name in "flood", "large":
        client.get_study(name).delete()
    until(lambda: not rows_of_deleted_studies(disk))

    writer.kill()
    writer.wait()
    disk.free()
    assert client.get_study("by-hand").add_trial({"x": 1}, {"loss": 0}).number == acknowledged + 1
    with closing(sqlite3.connect(disk.path / "tunery.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_command_deletes_a_study_from_a_home_that_filled_while_no_manager_ran(disk, monkeypatch):
    monkeypatch.setenv("TUNERY_HOME", str(disk.path))
    with tunery.connect() as client:
        study = client.create_study(spec())
        study.add_trial({"x": 0}, {"loss": 1}, reports={step: {"loss": 1} for step in range(30_000)})
    for command in ["stop", "s"], ["delete", "s"]:
        disk.fill()
        disk.fill_inodes()
        full = disk.used()
        cli(*command)
    assert disk.used() < full - (1 << 19)


def test_a_file_of_an_earlier_release_shrinks_too(start_manager, connect, disk):
    with closing(sqlite3.connect(disk.path / "tunery.db")) as connection:
        # With this, the file is no longer empty, and keeps SQLite's default of never shrinking.
        connection.execute("PRAGMA journal_mode = WAL")
    client = connect(start_manager())
    client.create_study(managed(LOG)).wait().delete()
    until(lambda: (disk.path / "tunery.db").stat().st_size < 1 << 20)


@pytest.fixture
def server_disk():
    # Not under pytest's folder, which the server's own user may not enter.
    with tempfile.TemporaryDirectory(prefix="tunery-full-") as folder, disks.mounted(folder, "96m") as disk:
        os.chmod(folder, 0o755)
        yield disk


@pytest.fixture
def small_postgres(server_disk, _own_postgres):
    def script(verb):
        command = [rig.ROOT / "scripts/postgres", verb, server_disk.path / "server"]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    yield script("start")
    with suppress(subprocess.CalledProcessError):
        script("stop")


class TestOnPostgresql:
    @pytest.fixture
    def database(self, small_postgres, monkeypatch):
        monkeypatch.setattr(monitor, "INTERVAL", 0.1)
        monkeypatch.setattr(postgresql_reserve, "HOLD_SECONDS", 3)
        return small_postgres

    def test_stop_and_delete_work_after_a_restart(self, start_manager, connect, server_disk, tmp_path):
        manager = start_manager({"workers": {"local": {"slots": 3, "poll_interval": 0.05}}})
        job = add_studies(connect(manager), tmp_path)
        server_disk.fill()
        refusing(connect(manager, patience=0))
        manager.stop()
        client = connect(start_manager({"workers": {"local": {"slots": 3, "poll_interval": 0.05}}}))
        client.get_study("flood").stop()
        until(lambda: is_gone(job))
        for name in "flood", "neighbour", "large":
            client.get_study(name).delete()
        assert client.create_study(managed("head -c 300000 /dev/urandom | base64; echo loss=1")).wait(60).best_trial()
