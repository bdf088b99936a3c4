import contextlib
import gc
import os
import shutil
import signal
import subprocess
import uuid

import grpc
import hypothesis
import psutil
import pytest
import sqlalchemy as sa

# The tests already fill every core, and BLAS's idle threads spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", WANDB_ERROR_REPORTING="false", DO_NOT_TRACK="1")

pytest.register_assert_rewrite("tests.rig", "tests.cluster.access", "tunery_workers.contract")

import tunery  # noqa: E402
from tests import caches, forks, rig  # noqa: E402
from tunery.transport.addresses import Address  # noqa: E402
from tunery_server.config import parse_config  # noqa: E402
from tunery_server.manager import Manager  # noqa: E402
from tunery_server.store import schema, tables  # noqa: E402
from tunery_server.store.engine.database import Database  # noqa: E402

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
hypothesis.settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Otherwise the collector spends a sixth of a test's time walking through modules and pytest's own objects.
gc.set_threshold(50_000)


def pytest_collection_finish():
    caches.share_compiled_statements()
    caches.share_entry_points()
    gc.freeze()


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the user's own studies or manager, and none leaves a job running."""
    for name in [name for name in os.environ if name.startswith("TUNERY_") and not name.startswith("TUNERY_TEST_")]:
        monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("TUNERY_HOME", str(folder))
    # A study with no `directory` would otherwise pin the whole checkout.
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))
    yield folder
    (folder / "tunery.db.reserve").unlink(missing_ok=True)  # They add up, and CI keeps its files in memory.
    if (folder / "jobs").exists():
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get("TUNERY_HOME") == str(folder):
                    process.kill()


@pytest.fixture
def far_kind(home, monkeypatch):
    """Installs the kind `far`, and one that cannot be imported, here and for commands."""
    (info := home / "plug-ins" / "far-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: far\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tunery.workers]\nfar = tests.far:FarWorker\nbroken = absent:Worker\n")
    monkeypatch.setenv("PYTHONPATH", f"{info.parent}:{rig.ROOT}")
    monkeypatch.syspath_prepend(info.parent)


@contextlib.contextmanager
def _new_postgres():
    if not (server := os.environ.get("TUNERY_TEST_POSTGRES")):
        rig.missing("no PostgreSQL: set TUNERY_TEST_POSTGRES to the URL that `scripts/postgres start FOLDER` prints")
    url, name = sa.make_url(server), f"tunery_test_{uuid.uuid4().hex}"
    with _administer(url) as admin:
        admin.exec_driver_sql(f"CREATE DATABASE {name}")
        yield url.set(database=name).render_as_string(hide_password=False)
        admin.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


def _administer(url):
    url = sa.make_url(url).set(drivername="postgresql+psycopg")
    return sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect()


def _emptied(url, statements):
    """Emptying a database costs far less than making one."""
    with _administer(url) as admin:
        others = "datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"
        admin.exec_driver_sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
        admin.exec_driver_sql("; ".join(statements))
    return url


@pytest.fixture(scope="session")
def _own_postgres():
    """A database for this process."""
    with _new_postgres() as url:
        yield url


@pytest.fixture
def postgres(_own_postgres):
    """The URL of a database with no tables."""
    return _emptied(_own_postgres, ["DROP SCHEMA public CASCADE", "CREATE SCHEMA public"])


@pytest.fixture(scope="session")
def _migrated_postgres():
    with _new_postgres() as url:
        with contextlib.closing(Database(url)) as database:
            schema.prepare(database)
        yield url


@pytest.fixture(scope="session")
def _migrated_sqlite(tmp_path_factory):
    with contextlib.closing(Database(str(tmp_path_factory.mktemp("migrated") / "tunery.db"))) as database:
        schema.prepare(database)
        with database.write() as tx:
            tx.execute(sa.delete(tables.installation))
    return database.file


@pytest.fixture
def migrated_home(home, _migrated_sqlite):
    """For a test in which a new database plays no part. The migrations cost more than most tests do."""
    shutil.copy(_migrated_sqlite, home)


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, home):
    """It has no tables, except that `start_manager` finds empty ones."""
    if request.param == "sqlite":
        return f"sqlite:///{home}/tunery.db"
    if "start_manager" not in request.fixturenames:
        return request.getfixturevalue("postgres")
    deletions = [f"DELETE FROM {table.name}" for table in reversed(tables.metadata.sorted_tables)]
    return _emptied(request.getfixturevalue("_migrated_postgres"), deletions)


@pytest.fixture
def start_manager(home, database, _migrated_sqlite):
    """Starts managers in this process, on the one database, behind real gRPC."""
    with contextlib.ExitStack() as managers:

        def start(config=None, port=0, address=None, **options):
            if database == f"sqlite:///{home}/tunery.db" and not (home / "tunery.db").exists():
                shutil.copy(_migrated_sqlite, home)
            config = {"workers": {"local": {"poll_interval": 0.02}}, **(config or {})}
            listen = [address or Address("127.0.0.1", port)]
            manager = Manager(home=home, config=parse_config(config), listen=listen, database=database, **options)
            return managers.enter_context(manager)

        yield start


@pytest.fixture
def connect():
    with contextlib.ExitStack() as clients:
        yield lambda manager, **options: clients.enter_context(tunery.connect(str(manager.address), **options))


@pytest.fixture
def manager(start_manager):
    # An embedded one has no grace for leases, and drives what its caller waits for.
    return start_manager(embedded=True)


@pytest.fixture
def client(manager, connect):
    return connect(manager)


@pytest.fixture
def channel(manager):
    with grpc.insecure_channel(str(manager.address)) as channel:
        yield channel


@pytest.fixture
def raw(manager, channel):
    return rig.Raw(channel, manager.token)


@pytest.fixture
def spawn():
    """Starts a process whose output is one pipe, and kills it at the end. `forked` is as in `forks.popen`."""
    with contextlib.ExitStack() as processes:

        def start(*command, **options):
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, **options}
            process = processes.enter_context(forks.popen(list(map(str, command)), **options))
            processes.callback(process.kill)
            return process

        yield start


@pytest.fixture
def serve(spawn):
    return lambda *options, **popen: rig.Served(spawn, *options, **popen)
