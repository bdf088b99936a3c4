"""A copy of a database beside its original, and one that takes the original's place."""

import os
import shutil
import sqlite3
import subprocess
import sys
import uuid
from contextlib import ExitStack, closing
from pathlib import Path

import grpc
import pytest
import sqlalchemy as sa

import tunery
from tests.faults.postgres import Postgres, query
from tests.rig import (
    TUNERY,
    Raw,
    cli,
    gated,
    is_gone,
    managed,
    missing,
    on_sqlite,
    open_gate,
    pid_of,
    refused,
    spec,
    starts,
    until,
)
from tests.workers.ssh.sshd import Sshd
from tunery import FailedPreconditionError, NotFoundError
from tunery.transport.addresses import Address
from tunery_server.config import parse_config
from tunery_server.execution.ownership import Ownership
from tunery_server.manager import Manager
from tunery_server.store import installation
from tunery_server.store.engine.database import Database
from tunery_server.tokens import RunGrant

# Like most training scripts, it resumes from the checkpoint that it finds.
RESUMES = 'cd "$TUNERY_OUTPUT_DIR"; [ -e checkpoint ] || echo {{ x }} > checkpoint; echo loss=$(cat checkpoint)'


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def open_copy(stack, connect):
    def start(home, database, workers, port=0, **options):
        config, listen = parse_config({"workers": workers}), [Address("127.0.0.1", port)]
        manager = Manager(home=home, config=config, listen=listen, database=str(database), **options)
        return connect(stack.enter_context(manager), token=manager.token)

    return start


def restored(home, target):
    cli("backup", target.with_suffix(".backup"))
    assert "tunery promote" in cli("restore", target.with_suffix(".backup"), "--db", target).stderr


def run_one_more(study, x):
    study.update(parameters={"x": {"type": "float", "min": x, "max": x + 1e-9}}, budget={"max_trials": 2})
    return study.wait().get_trial(2)


def backed_up(home, target):
    cli("backup", target)


def copied(home, target):
    with closing(sqlite3.connect(home / "tunery.db")) as source, closing(sqlite3.connect(target)) as copy:
        source.backup(copy)


@on_sqlite
@pytest.mark.parametrize(("copy", "worker"), [(restored, "ssh"), (backed_up, "local"), (copied, "local")])
def test_a_copy_leaves_the_originals_alone(start_manager, connect, open_copy, stack, home, tmp_path, copy, worker):
    workers = {"local": {"poll_interval": 0.02}}
    if worker == "ssh":
        workers = {"ssh": {"kind": "ssh", **stack.enter_context(Sshd(tmp_path / "sshd")).settings()}}
    client, (first, second) = connect(start_manager({"workers": workers})), (tmp_path / "first", tmp_path / "second")
    run = {"workers": [worker], "keep_outputs": 5}
    first.mkdir(), second.mkdir()
    known = client.create_study(managed(f'echo kept > "$TUNERY_OUTPUT_DIR/model"; {gated(first)}', run=run))
    pid_of(first, 1)
    copy(home, tmp_path / "copy.db")
    newer = client.create_study(managed(gated(second), run=run, name="newer"))
    pid_of(second, 1)

    scratch = open_copy(home, tmp_path / "copy.db", workers)
    held = scratch.get_study("s")
    assert "tunery promote" in held.status().message
    for change in held.stop, held.resume, held.get_trial(1).stop, lambda: held.update(run={"keep_outputs": 0}):
        with pytest.raises(FailedPreconditionError, match="read-only"):
            change()
    # Its own study has the worker polled and swept, and finds the slots free.
    assert scratch.create_study(managed("echo loss=1", run=run, name="own")).wait().state == "succeeded"
    assert held.delete()

    for folder, study in (first, known), (second, newer):
        assert not is_gone(pid_of(folder, 1))
        open_gate(folder)
        assert (study.wait().state, study.get_trial(1).run_number, starts(folder)) == ("succeeded", 1, [1])
    assert Path(known.get_trial(1).outputs.rpartition(":")[2], "model").read_text() == "kept\n"


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_copy_that_postgresql_made_is_known_for_one(start_manager, connect, open_copy, database, stack, home):
    with start_manager() as manager:
        study = connect(manager).create_study(managed('echo kept > "$TUNERY_OUTPUT_DIR/model"; echo loss=1'))
        model = Path(study.wait().get_trial(1).outputs, "model")
    url, name = sa.make_url(database), f"tunery_test_{uuid.uuid4().hex}"
    server = url.set(database="postgres").render_as_string(hide_password=False)
    query(server, f"CREATE DATABASE {name} TEMPLATE {url.database}")
    stack.callback(query, server, f"DROP DATABASE {name} WITH (FORCE)")
    copy = url.set(database=name).render_as_string(hide_password=False)
    assert open_copy(home, copy, {"local": {}}).get_study("s").delete()
    assert model.exists()
    assert connect(start_manager()).get_study("s").delete()
    assert not model.exists()


def test_a_base_backup_is_a_copy_and_a_restore_in_place_gives_new_folders(open_copy, stack, home, tmp_path):
    if not os.environ.get("TUNERY_TEST_POSTGRES"):
        missing("no PostgreSQL: this test starts its own, where TUNERY_TEST_POSTGRES shows that it is installed")
    server, clone = (stack.enter_context(closing(Postgres())) for _ in range(2))
    url, workers, dump = server.new_database(), {"local": {"poll_interval": 0.02}}, tmp_path / "dump"
    config, listen = parse_config({"workers": workers}), [Address("127.0.0.1", 0)]
    with (
        Manager(home=home, config=config, listen=listen, database=url) as manager,
        tunery.connect(str(manager.address)) as client,
    ):
        study = client.create_study(managed(RESUMES)).wait()
        subprocess.run(["pg_dump", "--format=custom", "--file", dump, url], check=True)
        undone = run_one_more(study, 0.125)
    clone.become_base_backup_of(server)
    assert open_copy(home, url.replace(server.folder, clone.folder), workers).get_study("s").delete()
    assert Path(undone.outputs, "checkpoint").exists()

    subprocess.run(["pg_restore", "--clean", "--dbname", url, dump], check=True)
    shutil.rmtree(home / "used-folders")  # As for a manager in a container.
    assert run_one_more(open_copy(home, url, workers).get_study("s"), 0.75).metrics["loss"] == pytest.approx(0.75)


@on_sqlite
def test_a_copy_leaves_the_jobs_of_the_originals_agent_alone(start_manager, connect, open_copy, spawn, home, tmp_path):
    workers = {"agents": {"kind": "agent", "poll_interval": 0.05}}
    with start_manager({"workers": workers}) as manager:
        agent = spawn(TUNERY, "agent", "--address", manager.address, "--slots", 2)
        connect(manager).create_study(managed(gated(tmp_path), run={"workers": ["agents"]}))
        program = pid_of(tmp_path, 1)
    until(lambda: "WARNING" in agent.stdout.readline())  # It says that it has connected only after a call has failed.
    cli("backup", tmp_path / "copy.db")
    scratch = open_copy(home, tmp_path / "copy.db", workers, manager.address.port)
    # The agent gets no trial of the copy's while one that the copy does not know may hold its GPUs.
    own = scratch.create_study(managed("echo loss=1", run={"workers": ["agents"]}, name="own"))
    assert "connected to" in until(lambda: "connected to" in (line := agent.stdout.readline()) and line)
    cli("workers", "--address", manager.address, forked=False)  # Its start gives the agent time to do harm.
    assert not is_gone(program)
    open_gate(tmp_path)
    assert own.wait().state == "succeeded"
    assert list(home.glob("agents/*/jobs/agent/agents/s-*")), "its log is kept for the original"


def test_a_manager_whose_database_becomes_a_copy_cancels_no_job(
    start_manager, connect, database, tmp_path, monkeypatch
):
    monkeypatch.setattr(Ownership, "reap", lambda _: None)  # Or it might notice before the sweep would.
    with start_manager() as manager:
        client = connect(manager)
        client.create_study(managed(gated(tmp_path)))
        program = pid_of(tmp_path, 1)
        with manager.database.write() as tx:
            installation.settle(manager.database, tx, is_backup=True)
        until(lambda: manager.database.fault)
        assert "start this manager again" in cli("health", "--address", manager.address, code=1).stderr
        assert "tunery promote" in client.get_study("s").status().message
        assert not is_gone(program)
    with closing(Database(database)) as copy, copy.write() as tx:
        installation.promote(tx)
    study = connect(start_manager()).get_study("s")
    open_gate(tmp_path)
    assert (study.wait().state, study.get_trial(1).run_number, starts(tmp_path)) == ("succeeded", 1, [1])


@on_sqlite
def test_looking_cancels_no_job(start_manager, connect, home, tmp_path):
    with start_manager() as manager:
        study = connect(manager).create_study(managed(gated(tmp_path)))
        program = pid_of(tmp_path, 1)
        until(lambda: study.get_trial(1).metrics)
    with closing(sqlite3.connect(home / "tunery.db", isolation_level=None)) as database:
        database.execute("DELETE FROM runs")
    reader = connect(start_manager(embedded=True))
    assert [worker.health for worker in reader.list_workers()] == ["healthy"]
    cli("workers")
    assert not is_gone(program)
    start_manager()
    until(lambda: is_gone(program))


@on_sqlite
def test_a_promoted_copy_adopts_the_jobs_that_it_knows_and_cancels_newer_ones(
    start_manager, connect, open_copy, home, tmp_path
):
    first, second, copy = tmp_path / "first", tmp_path / "second", tmp_path / "copy.db"
    first.mkdir(), second.mkdir()
    with start_manager() as manager:
        connect(manager).create_study(managed(gated(first)))
        pid_of(first, 1)
        restored(home, copy)
        connect(manager).create_study(managed(gated(second), name="newer"))
        newer = pid_of(second, 1)
    assert "nothing to promote" in cli("promote", code=1).stderr
    assert "1 study no longer read-only" in cli("promote", "--db", copy).stdout
    study = open_copy(home, copy, {"local": {"poll_interval": 0.02}}).get_study("s")
    until(lambda: is_gone(newer))
    open_gate(first)
    assert (study.wait().state, study.get_trial(1).run_number, starts(first)) == ("succeeded", 1, [1])


@on_sqlite
def test_a_copy_is_not_promoted_under_its_own_jobs_and_its_old_manager_takes_no_study(
    client, open_copy, home, tmp_path, caplog
):
    client.create_study(managed("echo loss=1"))
    restored(home, copy := tmp_path / "copy.db")
    scratch = open_copy(home, copy, {"local": {"poll_interval": 0.02}})
    own = scratch.create_study(managed(gated(tmp_path), name="own"))
    pid_of(tmp_path, 1)
    assert "study `own` is running in this copy" in cli("promote", "--db", copy, code=1).stderr
    open_gate(tmp_path)
    until(lambda: not own.wait().status().driver)
    cli("promote", "--db", copy)
    until(lambda: "start this manager again" in caplog.text)
    assert scratch.get_study("s").list_trials() == []


@on_sqlite
@pytest.mark.parametrize("how", ["restore", "import", "put back", "overwrite"])
def test_a_number_that_is_given_out_again_has_none_of_the_undone_trials_files(
    start_manager, connect, open_copy, home, tmp_path, how
):
    saved, copy = tmp_path / "saved", tmp_path / "copy.db"
    with start_manager() as manager:
        study = connect(manager).create_study(managed(RESUMES)).wait()
        until(lambda: not study.status().driver)
        if how in ("put back", "overwrite"):
            copied(home, saved)
        else:
            cli(*(["export", "s"] if how == "import" else ["backup"]), saved)
        undone = run_one_more(study, 0.125)
    if how in ("put back", "overwrite"):
        for file in home.glob("tunery.db-*"):
            file.unlink()
        (shutil.move if how == "put back" else shutil.copyfile)(saved, copy := home / "tunery.db")
    else:
        cli(how, saved, "--db", copy, *["--promote"] * (how == "restore"))
    study = open_copy(home, copy, {"local": {"poll_interval": 0.02}}).get_study("s")
    trial = run_one_more(study, 0.75)
    assert (undone.metrics["loss"], trial.metrics["loss"], trial.run_number) == pytest.approx((0.125, 0.75, 1))
    trial.fetch(tmp_path / "fetched")
    assert float((tmp_path / "fetched" / "checkpoint").read_text()) == trial["x"]
    kept = [Path(study.get_trial(1).outputs), Path(undone.outputs)]
    assert study.delete()
    assert [path.exists() for path in (Path(trial.outputs), *kept)] == [False, how == "import", how == "import"]


@on_sqlite
def test_a_moved_study_keeps_its_outputs_when_the_original_is_deleted(client, open_copy, home, tmp_path, caplog):
    original = client.create_study(managed(RESUMES)).wait()
    cli("export", "s", tmp_path / "saved")
    cli("import", tmp_path / "saved", "--db", tmp_path / "moved.db")
    copy = open_copy(home, tmp_path / "moved.db", {"local": {"poll_interval": 0.02}})
    moved = copy.get_study("s")
    folders = [Path(trial.outputs) for trial in (moved.get_trial(1), run_one_more(moved, 0.75))]
    folders.append(Path(run_one_more(original, 0.125).outputs))
    assert original.delete()
    assert f"its folder `{folders[0].parent.name}` stays" in caplog.text
    assert [(folder / "checkpoint").exists() for folder in folders] == [True, True, False]
    assert moved.delete(shared_outputs=True)
    assert not folders[0].parent.exists()


@on_sqlite
def test_an_export_from_a_backup_or_a_copy_says_that_it_protects_no_outputs(client, home, tmp_path):
    client.create_study(managed(RESUMES)).wait()
    restored(home, tmp_path / "copy.db")
    backup = (tmp_path / "copy.backup").read_bytes()
    for file in "copy.db", "copy.backup":
        done = cli("export", "s", tmp_path / f"{file}.tunery", "--db", tmp_path / file)
        assert "is a backup or a copy, so deleting the original" in done.stderr
    assert (tmp_path / "copy.backup").read_bytes() == backup


@on_sqlite
def test_a_child_starts_from_a_parent_that_was_made_after_a_restore(client, open_copy, home, tmp_path):
    counts = 'cd "$TUNERY_OUTPUT_DIR"; echo >> rounds; echo loss={{ x }} rounds=$(wc -l < rounds)'
    pbt = {"name": "pbt", "settings": {"population": 2}}
    client.create_study(managed(counts, trials=4, algorithm=pbt))
    cli("backup", tmp_path / "backup")
    cli("restore", tmp_path / "backup", "--db", tmp_path / "copy.db", "--promote")
    study = open_copy(home, tmp_path / "copy.db", {"local": {"poll_interval": 0.02}}).get_study("s")
    children = [trial for trial in study.wait().list_trials() if trial.parent]
    assert children
    assert all(Path(child.outputs, "rounds").read_text().count("\n") > 1 for child in children)


@on_sqlite
def test_whoever_holds_an_undone_trial_cannot_report_to_the_new_one(start_manager, connect, home, tmp_path):
    with start_manager() as manager:
        study = connect(manager).create_study(spec())
        earlier = study.suggest(lease=None)
        cli("backup", tmp_path / "backup")
        undone = study.suggest(lease=None)
    for file in home.glob("tunery.db*"):
        shutil.rmtree(file) if file.is_dir() else file.unlink()
    assert "promote" not in cli("restore", tmp_path / "backup").stderr
    manager = start_manager(port=manager.address.port)
    new = study.suggest(lease=None)
    assert (new.number, new.run_number) == (undone.number, undone.run_number)
    for call in lambda: undone.complete(0), lambda: study.complete_many({undone: 0}), undone.refresh:
        with pytest.raises(NotFoundError, match="restored to an earlier state"):
            call()
    with closing(sqlite3.connect(home / "tunery.db")) as database:
        [key] = database.execute("SELECT signing_key FROM installation").fetchone()
    with grpc.insecure_channel(str(manager.address)) as channel, refused("NOT_FOUND", "restored"):
        job = Raw(channel, RunGrant(study.status().uid, 2, 1).token(key))
        job.ReportMetrics(study="s", trial=2, reports=[{"metrics": {"loss": 0}}])
    earlier.complete(1), new.complete(2)
    assert [trial.metrics["loss"] for trial in study.list_trials()] == [1, 2]


@on_sqlite
def test_a_job_reports_with_its_own_token_after_a_restore(client, open_copy, home, tmp_path):
    script = "import tunery; s = tunery.connect().get_study('s'); s.get_trial(1).report({'loss': 3})"
    client.create_study(managed([sys.executable, "-c", script]))
    cli("backup", tmp_path / "backup")
    cli("restore", tmp_path / "backup", "--db", tmp_path / "copy.db", "--promote")
    study = open_copy(home, tmp_path / "copy.db", {"local": {"poll_interval": 0.02}}).get_study("s")
    assert study.wait().get_trial(1).metrics == {"loss": 3}
