import contextlib
import re
import sys

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

import tunery_migrations
from tunery.errors import FailedPreconditionError, InvalidArgumentError, UnavailableError
from tunery.v1.spec_pb2 import StudySpec
from tunery_server.store import schema, tables
from tunery_server.store.engine.database import Database


@pytest.fixture
def db(database):
    with contextlib.closing(Database(database)) as opened:
        yield opened


def differences(db, metadata):
    options = {"version_table": tunery_migrations.VERSION_TABLE, "compare_type": True}
    with db.read() as tx:
        return compare_metadata(MigrationContext.configure(tx, opts=options), metadata)


def test_the_migrations_make_exactly_the_tables(db):
    schema.prepare(db)
    assert differences(db, tables.metadata) == []
    assert differences(db, sa.MetaData())
    with db.read() as tx:
        for name, table in tables.metadata.tables.items():
            assert sa.inspect(tx).get_pk_constraint(name)["constrained_columns"] == table.primary_key.columns.keys()
        assert ScriptDirectory.from_config(tunery_migrations.configure(tx)).get_heads() == [tunery_migrations.HEAD]


def test_managers_that_start_at_once_migrate_once(database, spawn):
    script = (
        "import sys, alembic.command; from tunery_server.store import schema;"
        "from tunery_server.store.engine import database; print(flush=True); input();"
        "print(schema.prepare(database.Database(sys.argv[1])).scope)"
    )
    processes = [spawn(sys.executable, "-c", script, database, stdin=-1) for _ in range(4)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    (scope,) = {process.communicate()[0] for process in processes}
    assert re.fullmatch(r"[0-9a-f]{12}\n", scope)


def test_a_newer_database_is_refused(db):
    schema.prepare(db)
    with db.write() as tx:
        tx.execute(sa.text(f"UPDATE {tunery_migrations.VERSION_TABLE} SET version_num = '9999'"))
    with pytest.raises(FailedPreconditionError, match=r"newer tunery .* upgrade"):
        schema.prepare(db)


def test_another_programs_database_is_left_alone(db):
    with db.write() as tx:
        tx.execute(sa.text("CREATE TABLE studies (study_id INTEGER)"))
    with pytest.raises(FailedPreconditionError, match="another program"):
        schema.prepare(db)
    with db.read() as tx:
        assert sa.inspect(tx).get_table_names() == ["studies"]


def test_a_write_that_fails_leaves_nothing(db):
    schema.prepare(db)
    with contextlib.suppress(KeyError), db.write() as tx:
        tx.execute(sa.delete(tables.installation))
        raise KeyError
    with db.write() as tx:
        assert tx.scalar(sa.select(sa.func.count()).select_from(tables.installation)) == 1


def test_sqlite_is_in_wal_mode_synced_and_private(tmp_path):
    with contextlib.closing(Database(str(tmp_path / "a b?#%.db"))) as db:
        schema.prepare(db)
        with db.write() as tx:
            assert [tx.exec_driver_sql(f"PRAGMA {name}").scalar() for name in ("journal_mode", "synchronous")] == [
                "wal",
                2,
            ]
    assert (tmp_path / "a b?#%.db").stat().st_mode & 0o777 == 0o600


def test_a_file_that_is_no_database_is_named_and_kept(tmp_path):
    (path := tmp_path / "notes.db").write_text("my notes\n" * 100)
    with pytest.raises(UnavailableError, match=r"notes\.db .* not a database"):
        schema.prepare(Database(str(path)))
    assert path.read_text() == "my notes\n" * 100


@pytest.mark.parametrize(
    "url",
    [
        "mysql://me:hunter2@db/x",
        "postgresql://me:hunter2@db:port/x",
        "postgresql://me:a@hunter2@db/x",
        "postgresql://me:hunter2@/x?host={folder}",
        "postgresql://me@/x?host={folder}&password=hunter2",
        "sqlite://",
    ],
)
def test_an_unusable_url_is_explained_without_its_password(url, tmp_path):
    with pytest.raises((InvalidArgumentError, UnavailableError), match="database") as caught:
        schema.prepare(Database(url.format(folder=tmp_path)))
    assert "hunter2" not in str(caught.value)


def test_trials_of_the_released_format_get_seeds_and_their_costs(db):
    def insert(name, **given):
        columns = sa.inspect(tx).get_columns(name)
        row = {each["name"]: each["type"].python_type() for each in columns if not each["nullable"]} | given
        tx.execute(sa.table(name, *map(sa.column, row)).insert(), row)

    with db.write() as tx:
        command.upgrade(tunery_migrations.configure(tx), "0004")
        insert("studies", id=1, uid="a" * 32, front="[]", update_time=50)
        insert("specs", study_id=1, revision=1, spec=StudySpec(run={"resources": {"gpu": 2}}).SerializeToString())
        insert("trials", study_id=1, number=1, worker="local", start_time=20, end_time=24)
        for number, (start, end) in enumerate([(10, 13), (None, 15), (20, 24)]):
            insert(
                "runs", study_id=1, trial=1, number=number, revision=1, state="ended", start_time=start, end_time=end
            )
        insert("trials", study_id=1, number=2, start_time=30, end_time=35)
        insert("trials", study_id=1, number=3, holder="client", state="running", start_time=40)
        command.upgrade(tunery_migrations.configure(tx), "head")
        study = tx.execute(sa.text("SELECT first_seed, cost, cost_rate FROM studies")).one()
        trials = tx.execute(sa.text("SELECT seed, cost + cost_rate * (50 - cost_time) FROM trials ORDER BY number"))
        assert trials.all() == [(study.first_seed, cost) for cost in (14, 5, 10)]
        assert (study.first_seed > 0, study.cost, study.cost_rate) == (True, 29, 1)
