from contextlib import closing

import pytest
import sqlalchemy as sa

from tests.rig import until
from tunery_server.store.engine import monitor
from tunery_server.store.engine.database import Database
from tunery_server.store.engine.postgresql import OwnConnection


def test_probing_goes_on_after_an_unforeseen_error(monkeypatch, caplog):
    monkeypatch.setattr(monitor, "INTERVAL", 0.01)
    probes = []

    def probe():
        probes.append(None)
        if len(probes) < 3:
            raise RuntimeError

    (watching := monitor.Monitor(probe, lambda: None)).start()
    until(lambda: len(probes) > 3)
    watching.stop()
    assert (watching.fault, caplog.text.count("cannot probe")) == (None, 1)


def test_a_connection_that_has_broken_is_made_anew(postgres):
    with closing(Database(postgres)) as database, closing(OwnConnection(database.engine)) as own:
        with pytest.raises(sa.exc.DBAPIError):
            own.get().exec_driver_sql("SELECT pg_terminate_backend(pg_backend_pid())")
        assert own.get().exec_driver_sql("SELECT 1").scalar() == 1
