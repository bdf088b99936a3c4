import gzip
import math
import random
import sqlite3
import stat
from contextlib import closing

import grpc
import pytest
import sqlalchemy as sa
from click.testing import CliRunner

import tunery_migrations
from tests import rig
from tests.rig import gated, managed, on_sqlite, open_gate, pid_of, spec, starts, write_study
from tunery.loader import load
from tunery.transport.addresses import Address
from tunery_cli.main import tunery as commands
from tunery_server.api.methods import workers
from tunery_server.config import parse_config
from tunery_server.execution.uploads import Directories
from tunery_server.manager import Manager
from tunery_server.store import backup as backups
from tunery_server.store import environments, studies, subscriptions, tables, tracked_studies
from tunery_server.store.engine.database import Database

STAYING = {"installation", "managers", "homes", "requests", "tokens", "ended_sessions", "directory_uploaders", "outbox"}
OF_THE_COPY = ("id", "study_id", "timeline", "shared_trials")


@pytest.fixture
def tunery(monkeypatch):
    """Runs a command in this process, and returns what it printed."""
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments, code=0):
        done = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == code, done.output
        return done.output

    return run


def manager_on(home, database=None):
    config = parse_config({"workers": {"local": {"poll_interval": 0.02}}})
    return Manager(home=home, config=config, listen=[Address("127.0.0.1", 0)], database=database)


def rows(location, name):
    """All that a study has, by table."""
    with closing(Database(str(location))) as database, database.read() as tx:
        study_id = tx.scalar(sa.select(tables.studies.c.id).filter_by(name=name))
        found = {}
        for table in tables.metadata.tables.values():
            if table.name not in STAYING:
                mine = [column == study_id for column in table.c if column.name in ("id", "study_id")]
                others = [column for column in table.c if column.name not in OF_THE_COPY]
                found[table.name] = sorted(map(repr, tx.execute(sa.select(*others).where(*mine))))
        return found


def views(manager, name):
    """As bytes, in which NaN equals NaN."""
    with grpc.insecure_channel(str(manager.address)) as channel:
        raw = rig.Raw(channel, manager.token)
        replies = [
            method(study=name) for method in (raw.GetStudy, raw.ListTrials, raw.ListBestTrials, raw.GetImportance)
        ]
        numbers = [trial.number for trial in replies[1].trials]
        replies.append(raw.GetCurves(study=name, trials=numbers))
        for number in numbers:
            replies += [method(study=name, trial=number) for method in (raw.GetTrial, raw.GetMetrics)]
            replies += raw.StreamLogs(study=name, trial=number)
        replies += raw.WatchStudy(study=name)
    for reply in replies:
        for field, value in reply.ListFields():
            if field.message_type and field.message_type.name == "Trial":
                for trial in value if field.is_repeated else [value]:
                    trial.study_uid = trial.study_uid.partition("-")[0]
    return [reply.SerializeToString(deterministic=True) for reply in replies]


def test_every_table_is_known_to_travel_or_to_stay():
    kinds = {name: backups.scope_of(table) for name, table in tables.metadata.tables.items()}
    staying = {name for name, kind in kinds.items() if kind == backups.TableScope.INSTALLATION}
    assert staying == STAYING
    with pytest.raises(LookupError):
        backups.scope_of(sa.Table("new", sa.MetaData(), sa.Column("digest", sa.Text)))


@on_sqlite
def test_a_study_goes_to_postgresql_and_back_whole(
    manager, client, connect, postgres, tunery, home, tmp_path, monkeypatch
):
    monkeypatch.setattr(workers, "archive", type("Elsewhere", (), {"identity": lambda _: "another:0:0"}))
    client.create_study(spec(name="earlier")).add_trial({"x": 0.5}, {"loss": 0.5})
    described = managed("sh train.sh {{ x }}", trials=3, name="größe/1", warm_start=["earlier"])
    file = write_study(tmp_path / "code", described)
    (tmp_path / "code" / "train.sh").write_text(
        r"printf 'step=1 loss=nan\n\377\0\nstep=2 loss=inf\nstep=3 loss=%s\n' $1"
    )
    (tmp_path / "code" / "data").write_bytes(random.Random(0).randbytes(1_100_000))
    study = client.apply_study(file).study
    study.add_trial({"x": 0.1 + 0.2}, {"loss": 1e-310, "other": math.nan}).update(note="Zoë's")
    study.wait().confirm(top=1, repeats=1)
    study.wait().update(description="A second revision.")
    rig.until(lambda: not study.status().driver)
    with manager.database.write() as tx:
        log = {"log_cursor": "1", "log_size": 2**40, "log_stored": 1, "log_rest": b"\0", "log_end": b"\xff"}
        tx.execute(sa.insert(tables.replica_logs).values(study_id=2, trial=2, run=1, replica="worker-1", **log))
        tx.execute(sa.update(tables.studies).values(owner="ada"))
        environments.add(tx, 2, environments.PythonEnvironment("/bin/python", "3.12.1", {"torch": "2.1"}))
        studies.add_fetch_folder(tx, 2, "model")
        tracked_studies.set_tracker(tx, 2, "team")
        subscriptions.replace(tx, 2, ["team"])
    stored, seen = rows(home / "tunery.db", study.name), views(manager, study.name)
    assert [name for name, found in stored.items() if not found] == [], "give this study a row of each table"

    there, back = tmp_path / "there.tunery", tmp_path / "back.tunery"
    assert "4 trial(s)" in tunery("export", study.name, there)
    assert stat.S_IMODE(there.stat().st_mode) == 0o600
    assert manager_key(home / "tunery.db") not in there.read_bytes()
    tunery("import", there, "--db", postgres)
    tunery("export", study.name, back, "--db", postgres)
    tunery("import", back, "--db", tmp_path / "last" / "tunery.db")
    tunery("import", back, "--name", "copy")
    assert "exists" in tunery("import", back, code=1)
    assert rows(postgres, study.name) == rows(tmp_path / "last" / "tunery.db", study.name) == stored

    with manager_on(tmp_path / "middle", postgres) as middle, manager_on(tmp_path / "last") as last:
        assert views(middle, study.name) == views(last, study.name) == seen
        copy = client.get_study("copy")
        assert copy.status().uid != study.status().uid
        moved = [connect(each, token=each.token).get_study(study.name) for each in (middle, last)]
        for each in study, copy, *moved:
            each.update(budget={"max_trials": 4})
        trials = [each.wait().get_trial(4) for each in (study, copy, *moved)]
        assert {(trial.state, trial.parameters["x"]) for trial in trials} == {("succeeded", trials[0].parameters["x"])}


def manager_key(file):
    with closing(sqlite3.connect(file)) as connection:
        return connection.execute("SELECT signing_key FROM installation").fetchone()[0]


@on_sqlite
def test_a_study_with_a_live_job_arrives_paused_and_leaves_the_job_alone(start_manager, connect, tunery, tmp_path):
    client = connect(start_manager())
    study = client.create_study(managed(gated(tmp_path)))
    pid_of(tmp_path, 1)
    assert "carries on here" in tunery("export", "s", tmp_path / "s.tunery")
    assert "to run again, since jobs do not travel: trial 1" in tunery("import", tmp_path / "s.tunery", "--name", "t")
    copy = client.get_study("t")
    assert (copy.status().state, copy.status().jobs, copy.get_trial(1).state) == ("paused", 0, "pending")
    open_gate(tmp_path)
    assert (study.wait().state, starts(tmp_path)) == ("succeeded", [1])
    copy.resume()
    assert (copy.wait().state, copy.get_trial(1).run_number, starts(tmp_path)) == ("succeeded", 2, [1, 1])


def test_a_backup_is_of_one_moment_and_can_be_restored(client, database, tunery, tmp_path, monkeypatch, request):
    study = client.create_study(spec())
    study.suggest(lease=None).complete({"loss": 1})
    before, snapshot = rows(database, "s"), backups.schema.stored_version

    def then_write(*given):
        version = snapshot(*given)
        study.add_trial({"x": 0.5}, {"loss": 2})
        return version

    with monkeypatch.context() as patch:
        patch.setattr(backups.schema, "stored_version", then_write)
        tunery("backup", tmp_path / "backup.db", "--db", database)
    assert len(study.list_trials()) == 2
    assert [(file.name, stat.S_IMODE(file.stat().st_mode)) for file in tmp_path.iterdir()] == [("backup.db", 0o600)]
    assert "--force" in tunery("backup", tmp_path / "backup.db", "--db", database, code=1)
    assert "has studies already" in tunery("restore", tmp_path / "backup.db", "--db", database, code=1)

    other = request.getfixturevalue("postgres") if database.startswith("sqlite") else tmp_path / "new.db"
    assert "restored 1 study" in tunery("restore", tmp_path / "backup.db", "--db", other)
    assert rows(other, "s") == before
    # A backup is also a database as it stands.
    for location in other, tmp_path / "backup.db":
        with manager_on(tmp_path / "home", str(location)) as restored:
            again = request.getfixturevalue("connect")(restored, token=restored.token)
            again.create_study(spec(name="next"))
            assert [each.name for each in again.list_studies()] == ["s", "next"]
    with closing(sqlite3.connect(tmp_path / "backup.db")) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


@on_sqlite
def test_a_bad_file_is_refused_and_changes_nothing(client, manager, tunery, home, tmp_path, monkeypatch):
    digest = Directories(manager.database, home, 1000).store([gzip.compress(bytes(1024))])
    study = client.create_study(spec())
    study.suggest().complete({"loss": 1})
    tunery("export", "s", good := tmp_path / "good")
    tunery("backup", backup := tmp_path / "backup")
    data, file = good.read_bytes(), tmp_path / "bad"

    def edited(statement):
        file.write_bytes(data)
        with closing(sqlite3.connect(file, isolation_level=None)) as connection:
            connection.execute(statement)
        return file.read_bytes()

    for content, complaint in [
        (b"", "not a file that `tunery export` wrote"),
        (b"name: s\n", "not a file that `tunery export` wrote"),
        (data[:50], "cut off"),
        (data[:-1], "cut off"),
        (data[:8192] + bytes(len(data) - 8192), "damaged"),
        (backup.read_bytes(), "a backup is for `tunery restore`"),
        (edited("UPDATE tunery_version SET version_num = '9999'"), "newer tunery"),
        (edited("DROP TABLE points"), "damaged"),
        (edited("UPDATE trials SET metrics = '{'"), "damaged"),
        (edited("UPDATE specs SET spec = x'ff'"), "damaged"),
        (edited("DELETE FROM studies"), "damaged"),
        (edited(f"INSERT INTO directory_chunks VALUES ('{digest}', 0, x'00')"), "does not match its digest"),
    ]:
        file.write_bytes(content)
        assert complaint in tunery("import", file, "--name", "t", code=1 if "newer" in complaint else 2)
    assert [each.name for each in client.list_studies()] == ["s"]
    assert "No such file" in tunery("import", tmp_path / "absent", code=2)
    assert "--name" in tunery("import", good, "--name", " t", code=2)
    assert "for `tunery import`" in tunery("restore", good, "--db", tmp_path / "new.db", code=2)
    assert "did you mean `s`" in tunery("export", "S", tmp_path / "none", code=1)
    assert "there is no database" in tunery("backup", tmp_path / "none", "--db", tmp_path / "none.db", code=1)
    assert "a manager's database" in tunery("backup", home / "tunery.db", "--force", code=1)
    assert "cannot write" in tunery("backup", tmp_path / "none" / "file", code=1)
    assert "hunter2" not in tunery("backup", "postgresql://me:hunter2@localhost/db", code=2)
    assert not [*tmp_path.glob("none*"), *tmp_path.glob(".*")]
    monkeypatch.setenv("TUNERY_ADDRESS", "127.0.0.1:1")
    assert "TUNERY_ADDRESS is set" in tunery("export", "s", tmp_path / "other", code=2)


def test_an_older_database_is_copied_as_it_is_and_its_files_still_open(postgres, tunery, tmp_path):
    with closing(Database(postgres)) as old, old.write() as tx:
        tunery_migrations.upgrade(tx, "0001")
        (layout := sa.MetaData()).reflect(tx)
        studies = layout.tables["studies"]
        blank = {column.name: column.type.python_type() for column in studies.c if not column.nullable}
        given = {"id": 7, "uid": "a" * 32, "name": "s", "state": "active", "revision": 1, "front": "[]"}
        tx.execute(sa.insert(studies), blank | given)
        row = {"study_id": 7, "revision": 1, "spec": load(spec()).spec.SerializeToString(), "create_time": 0}
        tx.execute(sa.insert(layout.tables["specs"]), row)
    tunery("export", "s", file := tmp_path / "s.tunery", "--db", postgres)
    tunery("backup", tmp_path / "backup.db", "--db", postgres)
    with closing(Database(postgres)) as old, old.read() as tx:
        assert backups.schema.stored_version(tx, "") == "0001"
    content = file.read_bytes()
    tunery("restore", tmp_path / "backup.db")
    assert "imported study `t`" in tunery("import", file, "--name", "t")
    assert file.read_bytes() == content
