import os
import signal
import sys

import pytest

from tests.rig import is_gone, pid_of, spec, until
from tunery.errors import FailedPreconditionError

UNGUARDED = """
import os, subprocess, sys, time, tunery

def objective(trial):
    helper = subprocess.Popen(["sleep", "600"])
    try:
        for name, pid in (trial.number, os.getpid()), (trial.number + 10, helper.pid):
            open(f"pid-{name}", "w").write(str(pid))
        time.sleep(600)
    finally:
        print("cleaned up")

print("started")
with tunery.connect(sys.argv[1]) as client:
    client.get_study("s").optimize(objective, n_jobs=2)
"""


def test_processes_are_reused_share_the_cores_and_hear_of_a_stop(client, capsys, monkeypatch):
    def objective(trial):
        print(f"trial {trial.number}", end="")
        print("é", file=sys.stderr)
        trial.report({"pid": os.getpid(), "threads": int(os.environ["MKL_NUM_THREADS"])}, step=0)
        for step in range(1, 4):
            trial.report(step * (trial.number % 2), step)
            if trial.should_stop():
                break

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("tunery.functions.cores.usable_cores", lambda: 6)
    monkeypatch.setattr("tunery.functions.optimize.usable_cores", lambda: 2)
    study = client.create_study(spec(early_stopping={"name": "threshold", "settings": {"max": 1.5}}))
    study.optimize(objective, n_jobs=-1, max_trials=6)
    trials = study.list_trials()
    assert [(trial.state, trial.step) for trial in trials] == [("stopped", 2), ("succeeded", 3)] * 3
    pids = {int(trial.metrics["pid"]) for trial in trials}
    assert len(pids - {os.getpid()}) == 2
    assert all(map(is_gone, pids))
    assert {trial.metrics["threads"] for trial in trials} == {3}
    printed = capsys.readouterr()
    assert (sorted(printed.out.splitlines()), printed.err) == ([f"trial {n}" for n in range(1, 7)], "é\n" * 6)


def test_a_process_that_dies_fails_only_its_trial(client, capsys):
    def objective(trial):
        if trial.number == 1:
            import resource

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.raise_signal(signal.SIGSEGV)
        return sys.exit(2) if trial.number == 2 else 1

    study = client.create_study(spec(budget={"max_trials": 3}))
    assert study.optimize(objective, n_jobs=2).number == 3
    assert [trial.message for trial in study.list_trials("failed")] == [
        "its process was killed by SIGSEGV",
        "its process exited with code 2",
    ]
    assert "in objective" in capsys.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_a_script_that_is_interrupted_or_killed(client, manager, spawn, tmp_path, number):
    study = client.create_study(spec())
    (tmp_path / "tune.py").write_text(UNGUARDED)
    script = spawn(sys.executable, "tune.py", manager.address, cwd=tmp_path, start_new_session=True, forked=False)
    pids = [pid_of(tmp_path, name) for name in (1, 2, 11, 12)]
    os.killpg(script.pid, number)
    output = script.communicate()[0]
    until(lambda: all(map(is_gone, pids)))
    if number == signal.SIGINT:
        assert (output.count("started"), output.count("cleaned up"), output.count("Traceback")) == (1, 2, 1)
        assert [trial.state for trial in study.list_trials()] == ["pending"] * 2


def test_a_module_that_calls_optimize_as_it_is_imported_starts_no_further_processes(client, manager, own_modules):
    study = client.create_study(spec(budget={"max_trials": 1}))
    call = f"tunery.connect({str(manager.address)!r}).get_study('s').optimize(objective, n_jobs=2)"
    own_modules({"eager.py": f"import tunery\ndef objective(trial):\n    return 1\n{call}\n"})
    with pytest.raises(FailedPreconditionError, match=r"cannot be loaded in a new process.*move that call"):
        import eager  # noqa: F401
    assert [trial.state for trial in study.list_trials()] == ["pending"]
