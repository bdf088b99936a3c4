"""One host under changing names, and under two homes."""

import signal
import time

import pytest

from tests.rig import (
    TUNERY,
    cli_json,
    gated,
    is_gone,
    managed,
    on_sqlite,
    open_gate,
    pid_of,
    starts,
    until,
    write_study,
)
from tunery import FailedPreconditionError, host
from tunery.transport.addresses import Address
from tunery_server.config import parse_config
from tunery_server.manager import Manager

pytestmark = pytest.mark.usefixtures("migrated_home")


@on_sqlite
@pytest.mark.parametrize("has_boot_id", [True, False], ids=["Linux", "macOS"])
def test_a_renamed_host_keeps_its_jobs_and_outputs(start_manager, connect, tmp_path, monkeypatch, has_boot_id):
    if not has_boot_id:
        monkeypatch.setattr(host, "_BOOT_ID", tmp_path / "absent")
    monkeypatch.setattr(host, "_system_id", lambda: "the same machine")
    with start_manager() as manager:
        connect(manager).create_study(managed(f'echo kept > "$TUNERY_OUTPUT_DIR/model"; {gated(tmp_path)}'))
        pid_of(tmp_path, 1)
    monkeypatch.setattr("socket.gethostname", lambda: "dhcp-17.cafe.example")
    study = connect(start_manager()).get_study("s")
    until(lambda: study.status().driver)
    open_gate(tmp_path)
    trial = study.wait().get_trial(1)
    assert (trial.state, trial.run_number, starts(tmp_path)) == ("succeeded", 1, [1])
    trial.fetch(tmp_path / "fetched")
    assert (tmp_path / "fetched" / "model").read_text() == "kept\n"


def test_machines_made_from_one_image_keep_their_own_names_in_a_shared_home(home, tmp_path, monkeypatch):
    names = []
    monkeypatch.setattr(host, "_system_id", lambda: "the image's")
    monkeypatch.setattr(host, "_BOOT_ID", tmp_path / "boot_id")
    for machine, name in ("a", "login1"), ("b", "login2"), ("a", "renamed"):
        (tmp_path / "boot_id").write_text(machine)
        monkeypatch.setattr("socket.gethostname", lambda name=name: name)
        names.append(host.name(home))
    assert names == ["login1", "login2", "login1"]


@on_sqlite
def test_a_second_home_is_refused_while_the_first_has_a_manager_or_a_job(serve, connect, database, home, tmp_path):
    def start_second():
        listen = [Address("127.0.0.1", 0)]
        return Manager(home=tmp_path / "other", config=parse_config({}), listen=listen, database=database)

    first = serve()
    with pytest.raises(FailedPreconditionError, match=f"set TUNERY_HOME={home}"):
        start_second()
    study = connect(first).create_study(managed(gated(tmp_path)))
    pid_of(tmp_path, 1)
    first.kill()
    with pytest.raises(FailedPreconditionError, match=f"set TUNERY_HOME={home}"):
        start_second()
    first.start()
    open_gate(tmp_path)
    assert (study.wait().state, starts(tmp_path)) == ("succeeded", [1])
    first.kill()
    start_second().stop()


@pytest.mark.parametrize("is_at_once", [True, False])
def test_after_ctrl_c_twice_no_trial_runs_or_shows_as_running(spawn, home, tmp_path, is_at_once):
    (home / "config.yaml").write_text("workers: {local: {grace: 3}}")
    run = spawn(TUNERY, "run", write_study(tmp_path / "study", managed(f"trap '' TERM; {gated(tmp_path)}")))
    program = pid_of(tmp_path, 1)
    until(lambda: cli_json("trials", "s")[0]["state"] == "running")
    run.send_signal(signal.SIGINT)
    until(lambda: is_at_once or "stopping" in run.stdout.readline())
    while run.poll() is None:
        run.send_signal(signal.SIGINT)
        time.sleep(0.02)
    assert [(trial["state"], trial["message"]) for trial in cli_json("trials", "s")] == [
        ("pending", "interrupted; waiting to run again")
    ]
    until(lambda: is_gone(program))


@on_sqlite
def test_a_worker_with_no_agent_is_not_healthy(start_manager, connect, spawn):
    manager = start_manager({"workers": {"agents": {"kind": "agent", "poll_interval": 0.05, "agent_timeout": 3}}})
    client = connect(manager)
    [worker] = client.list_workers()
    assert (worker.health, "tunery agent" in worker.error) == ("unreachable", True)
    agent = spawn(TUNERY, "agent", "--address", manager.address)
    until(lambda: client.list_workers()[0].health == "healthy")
    agent.kill()
    until(lambda: client.list_workers()[0].health == "unreachable")
