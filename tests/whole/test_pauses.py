"""A manager that was frozen, or asleep, blames nobody else for the time."""

import json
import signal
import time

import psutil
import pytest

import tunery
from tests.rig import TUNERY, gated, managed, open_gate, pid_of, spec, starts, until

LIMIT = 20
"""Seconds. Each test's pause is longer, and the rest of it is far shorter."""


@pytest.fixture
def served(serve, home, far_kind):
    workers = {
        "agents": {"kind": "agent", "agent_timeout": LIMIT, "poll_interval": 0.05},
        "far": {"kind": "far", "poll_interval": 0.05},
        "local": {"poll_interval": 0.05},
    }
    (home / "config.yaml").write_text(json.dumps({"workers": workers}))
    return serve()


def test_a_frozen_manager_blames_no_agent_trial_client_or_budget(served, spawn, tmp_path):
    agent = spawn(TUNERY, "agent", "--address", served.address, "--slots", 2)
    with tunery.connect(served.address) as client:
        until(lambda: client.list_workers()[0].health == "healthy")
        plans = {
            "silent": {"run": {"workers": ["agents"]}},
            "timed": {"run": {"workers": ["agents"], "timeout": LIMIT}},
            "far": {"run": {"workers": ["far"], "timeout": LIMIT}},
            "budgeted": {"run": {"workers": ["local"]}, "budget": {"max_duration": LIMIT}},
        }
        studies = {}
        for name, plan in plans.items():
            (tmp_path / name).mkdir()
            studies[name] = client.create_study(managed(gated(tmp_path / name), name=name, **plan))
        until(lambda: all(any(trial.metrics for trial in study.list_trials()) for study in studies.values()))
        asked = client.create_study(spec(name="asked"))
        held = asked.suggest(lease=LIMIT)
        held._drop_lease()

        for process in served.process, agent:
            process.send_signal(signal.SIGSTOP)
        open_gate(tmp_path / "timed"), open_gate(tmp_path / "far")
        time.sleep(LIMIT + 1)
        served.process.send_signal(signal.SIGCONT)
        assert asked.suggest(lease=None).number == 2
        time.sleep(0.5)  # The agent is a little slower to wake.
        agent.send_signal(signal.SIGCONT)
        open_gate(tmp_path / "silent"), open_gate(tmp_path / "budgeted")

        for name, study in studies.items():
            trial = study.wait().get_trial(1)
            assert (name, trial.state, trial.run_number, starts(tmp_path / name)) == (name, "succeeded", 1, [1])
        assert studies["budgeted"].status().limit == "max_trials"


def test_a_job_that_was_frozen_with_its_manager_keeps_its_time(served, tmp_path):
    with tunery.connect(served.address) as client:
        study = client.create_study(managed(gated(tmp_path), run={"workers": ["local"], "timeout": LIMIT}))
        program = psutil.Process(pid_of(tmp_path, 1))
        until(lambda: study.get_trial(1).metrics)
        host = [psutil.Process(served.process.pid), program.parent(), program]
        for process in host:
            process.suspend()
        time.sleep(LIMIT + 1)
        for process in host:
            process.resume()
        time.sleep(0.5)
        open_gate(tmp_path)
        assert study.wait().get_trial(1).state == "succeeded"
