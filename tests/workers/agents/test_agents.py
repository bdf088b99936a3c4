"""Real `tunery agent` processes: started by hand, and inside the jobs of a worker with `reuse`."""

import os
import signal
import sys
from pathlib import Path

import grpc
import psutil
import pytest

from tests import outputs
from tests.rig import (
    TUNERY,
    Raw,
    cli,
    free_port,
    gated,
    is_gone,
    managed,
    open_gate,
    pid_of,
    refused,
    spec,
    starts,
    until,
)
from tunery import FailedPreconditionError, InvalidArgumentError
from tunery.v1.manager_pb2 import SyncAgentResponse
from tunery_workers.agents import hub

# A trial's parent is its supervisor, whose parent is the agent.
WHOSE = "echo agent=$(cut -d' ' -f4 /proc/$PPID/stat)"


@pytest.fixture
def database(home):
    return f"sqlite:///{home}/tunery.db"


@pytest.fixture
def site(far_kind, start_manager, monkeypatch):
    """Starts managers at one address."""
    port = free_port()
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")

    def start(**settings):
        far = {"kind": "far", "reuse": True, "manager_address": f"127.0.0.1:{port}", "poll_interval": 0.05}
        workers = {"far": far | settings, "agents": {"kind": "agent", "poll_interval": 0.05, **settings}}
        return start_manager({"workers": workers}, port=port)

    return start


def environments(home):
    return [each.name for each in home.glob("jobs/*/far/env-*")]


def on(worker, command, trials=1, parallel=1, **run):
    return managed(command, trials, {"parallel": parallel}, {"workers": [worker], **run})


def test_one_job_runs_trial_after_trial_and_goes_with_its_study(site, connect, home, tmp_path):
    (tmp_path / "data").write_text("loss=1\n")
    # The script that keeps its working folder stands between the trial and its supervisor.
    script = "PARENT=$(cut -d' ' -f4 /proc/$PPID/stat); " + WHOSE.replace("PPID", "PARENT")
    script += "; cat data; [ ! -e model ] && touch model; "
    script += "[ $TUNERY_TRIAL != 3 ] || { echo 'KeyError: 3'; exit 7; }"
    trials = connect(site()).create_study(on("far", script, 8, 2, directory=str(tmp_path))).wait().list_trials()
    assert len({trial.metrics["agent"] for trial in trials}) <= 2
    assert [trial.message for trial in trials if trial.state != "succeeded"] == ["exit code 7: KeyError: 3"]
    assert all(os.path.exists(f"{trial.outputs}/model") and "/env-" in trial.url for trial in trials)
    assert environments(home) == []
    assert [each.path for each in trials[0].list_outputs()] == ["model"]


def test_a_dead_environment_is_replaced_and_an_idle_one_released(site, connect, home, tmp_path):
    client = connect(site(idle_timeout=0.5))
    study = client.create_study(spec())
    trial = study.suggest().run(f"{WHOSE}; {gated(tmp_path)}", worker="far")
    first = int(until(lambda: trial.refresh().metrics.get("agent")))
    os.kill(first, signal.SIGKILL)
    until(lambda: trial.refresh().metrics.get("agent", first) != first)
    open_gate(tmp_path)
    assert (trial.wait().state, trial.run_number) == ("succeeded", 2)
    until(lambda: not environments(home))
    assert study.state == "active"


def test_a_new_manager_adopts_an_environment_and_its_log(site, connect, tmp_path):
    manager = site()
    study = connect(manager).create_study(on("far", f"seq 100000; {gated(tmp_path)}"))
    until(lambda: study.list_trials("running") and study.get_trial(1).metrics)
    manager.stop()
    open_gate(tmp_path)
    trial = connect(site()).get_study("s").wait().get_trial(1)
    assert (trial.run_number, starts(tmp_path)) == (1, [1])
    assert trial.logs().split() == [*map(str, range(1, 100_001)), "loss=2", "loss=1"]


def test_an_environment_has_a_token_for_nothing_else_and_ends_without_its_manager(site, connect, tmp_path):
    manager = site(agent_timeout=15)
    study = connect(manager).create_study(on("far", f"{WHOSE}; {gated(tmp_path)}"))
    agent = psutil.Process(int(until(lambda: study.list_trials() and study.get_trial(1).metrics.get("agent"))))
    assert agent.cmdline()[-2:] == ["--end-after", "15s"]
    with grpc.insecure_channel(str(manager.address)) as channel:
        raw = Raw(channel, agent.environ()["TUNERY_TOKEN"])
        for call in raw.ListStudies, lambda: raw.SyncAgent(worker="far", name="another"):
            with refused("PERMISSION_DENIED"):
                call()
    assert (
        "cannot reach the manager"
        in cli("agent", "--address", f"127.0.0.1:{free_port()}", "--end-after", "0.5s", code=1).stderr
    )


def test_an_image_without_tunery_fails_the_trial_and_says_so(site, connect, monkeypatch):
    monkeypatch.setattr("tunery_workers.local.worker.own_python_folder", lambda home: home)
    monkeypatch.setenv("PATH", "/bin:/usr/bin")
    trial = connect(site()).create_study(on("far", "true")).wait().get_trial(1)
    assert (trial.state, trial.run_number) == ("failed", 1)
    assert "its environment could not run `tunery agent`" in trial.message


def test_slots_cap_environments_and_an_idle_one_makes_way(site, connect, home):
    client = connect(site(slots=1, idle_timeout=600))
    for name in "ab":
        trial = client.create_study(spec(name=name)).suggest().run("echo loss=1", worker="far").wait()
        assert (trial.state, len(environments(home))) == ("succeeded", 1)


def test_an_environment_that_cannot_reach_the_manager_says_where_it_looks_and_can_be_stopped(site, connect, home):
    address = f"127.0.0.1:{free_port()}"
    study = connect(site(manager_address=address)).create_study(on("far", "true"))
    until(lambda: any(address in trial.message for trial in study.list_trials()))
    study.stop()
    study.wait()
    assert environments(home) == []


def test_reuse_needs_an_address(site, connect):
    with pytest.raises(InvalidArgumentError, match="`reuse` needs `manager_address`"):
        connect(site(manager_address=None)).create_study(on("far", "true"))


@pytest.fixture
def join(spawn, home, tmp_path):
    def start(manager, *options):
        env = os.environ | {"TUNERY_TOKEN": manager.token, "TUNERY_HOME": str(home / "elsewhere")}
        return spawn(TUNERY, "agent", "--address", manager.address, "--name", "desk", *options, env=env)

    yield start
    open_gate(tmp_path)


def test_a_machine_joins_by_hand_and_keeps_its_trials_through_a_restart(
    site, connect, join, home, tmp_path, monkeypatch
):
    monkeypatch.setenv("KEY", "s3cret-value")
    manager = site(secrets=["KEY"])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    (code := tmp_path / "code").mkdir()
    (code / "train.sh").write_text(
        f"echo $KEY $CUDA_VISIBLE_DEVICES; touch $TUNERY_OUTPUT_DIR/model; {gated(tmp_path)}"
    )
    run = {"directory": str(code), "secrets": ["KEY"], "resources": {"gpu": 1}}
    study = connect(manager).create_study(on("agents", ["sh", "train.sh"], 2, 2, **run))
    until(lambda: study.message == "waiting for a slot with 1 GPU(s) on agents")
    agent = join(manager, "--slots", "2", "--gpus", "3,4")
    until(lambda: starts(tmp_path) == [1, 2])
    agent.kill()
    join(manager, "--slots", "2", "--gpus", "3,4")
    study.get_trial(2).stop()
    until(lambda: is_gone(pid_of(tmp_path, 2)))
    open_gate(tmp_path)
    first, second = study.wait().list_trials()
    assert (first.logs(), second.logs(), starts(tmp_path)) == ("*** 3\nloss=2\nloss=1\n", "*** 4\nloss=2\n", [1, 2])
    assert first.outputs.startswith(f"desk:{home}/elsewhere/")
    study.delete()
    until(lambda: not os.path.exists(first.outputs.partition(":")[2]))


def test_an_agent_of_several_managers_keeps_its_trial_through_a_takeover(site, start_manager, connect, join, tmp_path):
    first = site()
    addresses = f"127.0.0.1:{(port := free_port())},{first.address}"
    agent = join(first, "--address", addresses)
    script = f"echo $TUNERY_ADDRESS > $TUNERY_OUTPUT_DIR/managers; {gated(tmp_path)}"
    connect(first).create_study(on("agents", script))
    pid_of(tmp_path, 1)
    client = connect(start_manager({"workers": {"agents": {"kind": "agent", "poll_interval": 0.05}}}, port=port))
    until(lambda: client.list_workers()[0].slots == 1)
    client.get_study("s").get_trial(1).fetch(tmp_path / "fetched")
    assert (tmp_path / "fetched/managers").read_text() == f"{addresses}\n"
    first.stop()
    open_gate(tmp_path)
    trial = client.get_study("s").wait().get_trial(1)
    assert (trial.state, trial.run_number, trial.logs()) == ("succeeded", 1, "loss=2\nloss=1\n")
    agent.terminate()
    assert agent.wait() == 0


def test_a_silent_agents_trial_runs_again_and_its_job_is_ended_when_it_returns(site, connect, join, home, tmp_path):
    manager = site(agent_timeout=3)
    agent = join(manager)
    # The first run prints more than the manager buffers, and is slow to stop.
    once = f"[ -e {tmp_path}/starts ] && exec sh -c '! kill -0 $(cat {tmp_path}/pid-1) && echo loss=1'"
    study = connect(manager).create_study(
        on("agents", f"{once}; trap 'seq 600000; sleep 1; exit' TERM; {gated(tmp_path)}")
    )
    pid_of(tmp_path, 1)
    agent.send_signal(signal.SIGSTOP)
    until(lambda: study.get_trial(1).message == "the agent desk has fallen silent; waiting to run again")
    agent.send_signal(signal.SIGCONT)
    assert study.wait().get_trial(1).state == "succeeded"
    until(lambda: not list(home.glob("elsewhere/agents/*/jobs/*/*/*")))


def test_agents_may_share_a_home_but_not_a_name(site, connect, join, spawn, tmp_path):
    manager = site()
    client = connect(manager)
    for name in ("desk", "other"):
        join(manager, "--name", name)
    until(lambda: client.list_workers()[0].slots == 2)
    assert "is running here already" in join(manager).communicate()[0]
    clone = spawn(TUNERY, "agent", "--address", manager.address, "--name", "desk")
    until(lambda: "the name `desk` is another agent's" in clone.stdout.readline())
    trials = client.create_study(on("agents", "echo loss=1", 4, 2)).wait().list_trials("succeeded")
    assert (len(trials), {trial.outputs.partition(":")[0] for trial in trials}) == (4, {"desk", "other"})


@pytest.mark.parametrize("worker", ["far", "agents"])
def test_a_child_goes_where_it_sees_its_parents_outputs(site, connect, join, worker):
    client = connect(manager := site())
    if worker == "agents":
        for name in ("desk", "other"):
            join(manager, "--name", name)
        until(lambda: client.list_workers()[0].slots == 2)
    script = 'cd "$TUNERY_OUTPUT_DIR"; echo >> line; echo "rounds=$(wc -l < line) loss=$TUNERY_TRIAL"'
    pbt = {"algorithm": {"name": "pbt", "settings": {"population": 2}}}
    trials = client.create_study(on(worker, script, 4, 1 if worker == "far" else 2) | pbt).wait().list_trials()
    rounds = {None: 0} | {trial.number: trial.metrics["rounds"] for trial in trials}
    assert all(rounds[trial.number] == rounds[trial.parent] + 1 for trial in trials)
    assert trials[-1].parent


def test_outputs_are_fetched_from_an_agent_while_it_is_there(site, connect, join, home, tmp_path, caplog, monkeypatch):
    agent = join(manager := site())
    (secret := home / "secret").write_text("secret")
    trial = connect(manager).create_study(on("agents", outputs.command(secret))).wait().best_trial()
    source = Path(trial.outputs.partition(":")[2])
    outputs.check_fetch(trial, source, tmp_path / "all", caplog)
    outputs.check_shrinking_file(trial, source, tmp_path / "none")
    outputs.check_replaced_folder(trial, source, tmp_path / "none")
    agent.kill()
    monkeypatch.setattr("tunery_workers.agents.transfers.SILENCE", 0.1)
    with pytest.raises(FailedPreconditionError, match=r"the agent desk (has sent nothing|is not connected)"):
        trial.list_outputs()


def test_a_job_that_its_manager_never_delivered_is_sent_again_and_not_lost(site, connect, spawn, monkeypatch):
    with monkeypatch.context() as patch, site() as first:
        patch.setattr(hub, "_orders", lambda _: SyncAgentResponse())
        spawn(TUNERY, "agent", "--address", first.address)
        study = connect(first).create_study(on("agents", "echo loss=1"))
        until(lambda: any(trial.message == "starting" for trial in study.list_trials()))
    site()
    trial = study.wait().get_trial(1)
    assert (trial.state, trial.run_number) == ("succeeded", 1)


def test_with_a_shared_folder_any_agent_resumes_a_trial_sends_its_outputs_and_deletes_them(
    start_manager, connect, spawn, home, tmp_path
):
    settings = {"kind": "agent", "poll_interval": 0.05, "folder": str(tmp_path), "agent_timeout": 3}
    client = connect(manager := start_manager({"workers": {"agents": settings}}))

    def start_agent(name):
        env = os.environ | {"TUNERY_TOKEN": manager.token, "TUNERY_HOME": str(home / name)}
        return spawn(TUNERY, "agent", "--address", manager.address, "--name", name, env=env)

    first = start_agent("first")
    script = "[ -e saved ] || { touch saved; echo epoch 1 loss=$$; echo epoch 2 loss=$$; exec sleep 60; }; "
    study = client.create_study(on("agents", script + "echo epoch 3 loss=0", directory=os.getcwd()))
    old_job = int(until(lambda: study.list_trials() and study.get_trial(1).metrics.get("loss")))
    first.kill()
    start_agent("second")
    trial = study.wait().get_trial(1)
    assert (trial.state, trial.curve().steps) == ("succeeded", [1, 2, 3])
    until(lambda: is_gone(old_job))
    assert [each.path for each in trial.list_outputs()] == ["saved"]
    study.delete()
    until(lambda: not list((tmp_path / "outputs").iterdir()))
