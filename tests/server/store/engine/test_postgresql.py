"""A link that goes silent, and a server that turns read-only."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from tests import rig
from tests.faults.postgres import query
from tests.links import CableLink, ProxyLink
from tests.rig import cli, gated, managed, open_gate, pid_of, spec, starts, until
from tests.server.test_monitoring import scrape_url
from tunery.errors import FailedPreconditionError, UnavailableError
from tunery_server.api.http import metrics
from tunery_server.store import schema
from tunery_server.store.engine import monitor, outages, postgresql
from tunery_server.store.engine.database import Database, lock


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(postgresql, "SILENCE", 2)
    monkeypatch.setattr(monitor, "INTERVAL", 0.1)
    monkeypatch.setattr(monitor, "PATIENCE", 1)
    monkeypatch.setattr(outages, "QUIET", 0.2)


@pytest.fixture
def link(postgres, request):
    with closing(getattr(request, "param", ProxyLink)(postgres)) as link:
        yield link


@pytest.fixture
def database(link):
    return link.url


@pytest.fixture
def db(database):
    with closing(Database(database)) as db:
        yield db


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("SET default_transaction_read_only = off")
        connection.execute(statement)


@pytest.mark.parametrize("link", [CableLink, ProxyLink], indirect=True)
def test_a_silent_link_is_reported_and_outlasted(link, manager, channel, connect, tmp_path, monkeypatch):
    client, health = connect(manager), HealthStub(channel)
    url, token = client.dashboard_url(), client.create_token("prometheus", "viewer")
    study = client.create_study(managed(gated(tmp_path), trials=2, budget={"parallel": 1}))
    next(study.watch())
    pid_of(tmp_path, 1)
    statuses = (reply.status for reply in health.Watch(HealthCheckRequest(), timeout=rig.PATIENCE))
    until(lambda: scrape_url(url, token)["tunery_database_up",])
    assert HealthCheckResponse.SERVING in statuses

    link.cut()
    open_gate(tmp_path)
    with ThreadPoolExecutor() as threads, monkeypatch.context() as patch:
        call = threads.submit(connect(manager, patience=0).list_studies)
        assert HealthCheckResponse.NOT_SERVING in statuses
        assert health.Check(HealthCheckRequest(service="liveness")).status == HealthCheckResponse.SERVING
        assert "its database does not answer" in cli("health", "--address", manager.address, code=1).stderr
        patch.setattr(metrics, "PATIENCE", 0.5)
        assert scrape_url(url, token)["tunery_database_up",] == 0
        with pytest.raises(UnavailableError, match=r"^the database .* is not available"):
            call.result(rig.PATIENCE)

    link.mend()
    assert HealthCheckResponse.SERVING in statuses
    assert (study.wait().status().counts["succeeded"], starts(tmp_path)) == (2, [1, 2])


def test_a_dead_connection_is_given_up_and_a_slow_statement_is_not(db, link):
    with db.read() as tx:
        tx.exec_driver_sql("SELECT pg_sleep(3)")
    link.forget()
    with pytest.raises(UnavailableError, match="has not answered for"), db.read() as tx:
        tx.exec_driver_sql("SELECT 1")
    with db.read() as tx:
        assert tx.exec_driver_sql("SELECT 1").scalar() == 1


def test_a_slow_statement_is_waited_for_on_a_server_with_no_connection_to_spare(postgres):
    role = f"limited_{uuid.uuid4().hex}"
    query(postgres, f"CREATE ROLE {role} LOGIN CONNECTION LIMIT 1")
    try:
        url = sa.make_url(postgres).set(username=role).render_as_string(hide_password=False)
        with closing(Database(url)) as limited, limited.read() as tx:
            assert tx.exec_driver_sql("SELECT 1 FROM pg_sleep(4)").scalar() == 1
    finally:
        query(postgres, f"DROP ROLE {role}")


def test_a_manager_that_serves_waits_neither_for_a_lock_nor_for_a_statement_for_ever(postgres, monkeypatch):
    monkeypatch.setattr(postgresql, "LOCK_SECONDS", 0.1)
    monkeypatch.setattr(postgresql, "LONGEST_STATEMENT", 1)
    with closing(Database(postgres, idle_limit=0.1)) as db, closing(Database(postgres)) as other:
        schema.prepare(db)
        db.start_monitor()
        with other.write() as holder:
            lock(holder, "x")
            with pytest.raises(UnavailableError, match="lock timeout"), db.write() as tx:
                lock(tx, "x")
        with pytest.raises(UnavailableError, match="has not answered for"), db.read() as tx:
            tx.exec_driver_sql("SELECT pg_sleep(100)")


def test_the_urls_own_options_outweigh_the_defaults(link):
    with closing(Database(f"{link.url}?keepalives_idle=77")) as db, db.read() as tx:
        options = tx.connection.dbapi_connection.info.get_parameters()
    assert (options["keepalives_idle"], options["tcp_user_timeout"]) == ("77", "10000")


def test_sigterm_ends_a_manager_whose_link_is_silent(link, serve, connect, tmp_path):
    served = serve("--db", link.url)
    connect(served).create_study(managed(gated(tmp_path)))
    job = pid_of(tmp_path, 1)
    link.cut()
    served.process.terminate()
    assert served.process.wait(rig.PATIENCE) == 0
    assert "Traceback" not in served.process.stdout.read()
    assert not rig.is_gone(job)


@pytest.fixture
def set_read_only(postgres):
    """As a failover does, it affects only the sessions that begin later."""
    name = psycopg.conninfo.conninfo_to_dict(postgres)["dbname"]

    def set_to(value):
        execute(postgres, f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")

    yield set_to
    set_to("DEFAULT")


def test_connections_to_a_read_only_server_leave_the_pool(db, set_read_only):
    set_read_only("on")
    with db.read(), db.read(), db.read():
        pass
    set_read_only("off")
    with pytest.raises(UnavailableError, match="is read-only"), db.write() as tx:
        tx.exec_driver_sql("CREATE TABLE t (x int)")
    with db.write() as tx, db.write() as other:
        tx.exec_driver_sql("CREATE TABLE t (x int)")
        other.exec_driver_sql("CREATE TABLE u (x int)")


def test_health_tells_of_a_read_only_server_until_it_takes_writes(manager, client, postgres, set_read_only):
    study = client.create_study(spec())
    set_read_only("on")
    others = "datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"
    execute(postgres, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
    until(lambda: manager.database.fault is outages.Fault.READ_ONLY)
    assert "its database is read-only" in cli("health", "--address", manager.address, code=1).stderr
    assert study.state == "active"
    set_read_only("off")
    until(lambda: manager.database.fault is None)
    assert study.suggest().number == 1


def test_a_role_that_may_not_make_tables_is_told_so(postgres):
    role = f"tunery_test_{time.time_ns()}"
    execute(postgres, f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA public TO {role}")
    try:
        with (
            closing(Database(f"{postgres}{'&' if '?' in postgres else '?'}options=-crole%3D{role}")) as db,
            pytest.raises(FailedPreconditionError, match=r"permission denied .* its owner"),
        ):
            schema.prepare(db)
    finally:
        execute(postgres, f"DROP OWNED BY {role}; DROP ROLE {role}")
