import pickle
import socket
import threading

import numpy as np
import pytest

import tunery
from tests.rig import is_gone, managed, python, spec, until
from tunery.transport.addresses import Address
from tunery.transport.endpoints import ManagerEndpoint

pytestmark = pytest.mark.usefixtures("migrated_home")


@pytest.fixture
def database(home):
    return f"sqlite:///{home}/tunery.db"


def test_importing_loads_nothing_heavy():
    script = "import sys, tunery; tunery.connect; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = set(python(script).stdout.split())
    assert "grpc" in loaded
    assert not loaded & {"numpy", "optuna", "sqlalchemy", "pydantic", "jinja2", "rich", "tunery_server"}


def test_the_embedded_manager_ends_with_its_client_and_keeps_its_studies(tmp_path, monkeypatch):
    (tmp_path / "random.py").write_text("raise SystemExit('shadowed')")
    monkeypatch.chdir(tmp_path)
    with tunery.connect() as client:
        study = client.create_study(managed("echo loss=1")).wait()
        pid = client._connection.endpoint.pid
    assert is_gone(pid)
    assert study.state == "succeeded"
    with pytest.raises(tunery.FailedPreconditionError, match="closed"):
        study.list_trials()
    with tunery.connect() as client:
        assert [study.name for study in client.list_studies()] == ["s"]


def test_the_embedded_manager_ends_when_its_parent_is_killed():
    script = "import os, tunery; print((c := tunery.connect())._connection.endpoint.pid, flush=True); os._exit(0)"
    pid = int(python(script).stdout)
    until(lambda: is_gone(pid))


def test_a_killed_embedded_manager_is_replaced():
    with tunery.connect() as client:
        trial = client.create_study(spec()).suggest()
        client._connection.endpoint._process.kill()
        trial.complete(1)
        assert client.get_study("s").best_trial().number == 1


def test_calls_and_streams_ride_out_a_restart(serve, connect):
    served = serve()
    study = connect(served).create_study(spec(budget={"max_trials": 1}))
    trial, updates = study.suggest(), study.watch()
    next(updates)
    served.kill()
    restart = threading.Thread(target=served.start)
    restart.start()
    trial.complete(1)
    restart.join()
    assert [changed.state for _, trials in updates for changed in trials] == ["succeeded"]


def test_a_manager_that_stays_away_is_named(start_manager, connect):
    manager = start_manager()
    client = connect(manager, patience=0.2)
    manager.stop()
    with pytest.raises(tunery.UnavailableError, match=f"^cannot reach the manager at {manager.address}: [^\n]*$"):
        client.list_studies()


def test_a_port_that_never_answers_does_not_hang():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(tunery.UnavailableError, match="no answer"):
        tunery.connect(f"127.0.0.1:{silent.getsockname()[1]}", patience=0.2)


def test_the_token_comes_from_the_argument_then_the_variable_then_the_file(manager, connect, monkeypatch):
    assert connect(manager).list_studies() == []
    monkeypatch.setenv("TUNERY_TOKEN", "wrong")
    with pytest.raises(tunery.UnauthenticatedError, match="the token is wrong"):
        connect(manager).list_studies()
    assert connect(manager, token=f"{manager.token}\r\n").list_studies() == []


def test_the_token_file_is_not_sent_to_another_host(manager):
    assert ManagerEndpoint(Address("localhost", 1), None).token() == manager.token
    assert ManagerEndpoint(Address("manager.example", 1), None).token() == ""


FORKS = """
import multiprocessing, os, tunery
client = tunery.connect()
study = client.create_study({study})
held = study.suggest(lease=2)
def work(_):
    trial = study.suggest()
    trial.complete(1)
    return trial.number
with multiprocessing.get_context("fork").Pool(3) as pool:
    print(*sorted(pool.map(work, range(9), 1)))
    pool.map(tunery.Trial.fail, study.suggest_many(2))
if not os.fork():
    client.close()
    raise SystemExit
os.wait()
held.complete(0)
print(study.best_trial().number, study.status().counts["failed"])
"""


def test_a_client_survives_a_fork():
    done = python(FORKS.format(study=spec()))
    assert done.stdout == "2 3 4 5 6 7 8 9 10\n1 2\n"


def test_a_pickled_trial_can_be_completed(client):
    study = client.create_study(spec())
    pickle.loads(pickle.dumps(study.suggest())).complete(np.float32(0.5))
    assert study.best_trial().metrics == {"loss": 0.5}


def test_optimize_fails_the_trial_and_raises_unless_told_to_catch(client):
    study = client.create_study(spec(budget={"max_trials": 5}))
    with pytest.raises(ZeroDivisionError):
        study.optimize(lambda trial: 1 / 0)
    best = study.optimize(lambda trial: {"loss": 1 / (trial.number - 2)}, catch=ZeroDivisionError)
    assert [trial.message for trial in study.list_trials("failed")] == ["ZeroDivisionError: division by zero"] * 2
    assert best.number == 5


def test_optimize_gives_an_interrupted_trial_back(client):
    def interrupted(trial):
        raise KeyboardInterrupt

    study = client.create_study(spec())
    with pytest.raises(KeyboardInterrupt):
        study.optimize(interrupted)
    assert study.suggest().number == 1


def test_optimize_leaves_a_trial_that_its_function_ended(client):
    study = client.create_study(spec(budget={"max_trials": 1}))
    assert study.optimize(lambda trial: trial.infeasible("no")) is None
    assert study.get_trial(1).state == "infeasible"


@pytest.mark.parametrize("result", ["0.5", [1, 2], {"loss": "low"}, {"loss": [1, 2]}, {1: 1}, object()])
def test_a_result_that_is_no_number_is_refused(client, result):
    trial = client.create_study(spec()).suggest()
    with pytest.raises(tunery.InvalidArgumentError, match="metrics"):
        trial.complete(result)
    assert trial.refresh().state == "running"


def test_waiting_can_time_out(client):
    study = client.create_study(spec())
    with pytest.raises(TimeoutError, match="study `s`"):
        study.wait(timeout=0.1)
    with pytest.raises(TimeoutError, match="still running"):
        study.suggest().wait(timeout=0.1)


@pytest.mark.parametrize(
    ("text", "shown", "is_loopback"),
    [
        ("localhost", "localhost:6789", True),
        (" 127.0.0.2:1\n", "127.0.0.2:1", True),
        ("[::1]:80", "[::1]:80", True),
        ("0.0.0.0:80", "0.0.0.0:80", False),
        ("localhost.example:80", "localhost.example:80", False),
    ],
)
def test_addresses(text, shown, is_loopback):
    assert (str(Address.parse(text)), Address.parse(text).is_loopback) == (shown, is_loopback)


@pytest.mark.parametrize("text", ["6789", ":6789", "host:", "host:99999", "http://host:1", "me:hunter2@host:1", "::1"])
def test_what_is_no_address_is_refused(text):
    with pytest.raises(tunery.InvalidArgumentError, match="HOST:PORT") as caught:
        Address.parse(text)
    assert "hunter2" not in str(caught.value)
