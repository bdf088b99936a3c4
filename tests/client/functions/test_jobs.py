import os
import signal
import sys
import threading
from pathlib import Path

import pytest

from tests.rig import is_gone, pid_of, spec, write_files
from tunery.errors import FailedPreconditionError, InvalidArgumentError
from tunery.functions.jobs import JobRunner


def test_a_job_is_stopped_early_retried_pruned_or_dies_like_any_other(client, in_jobs, caplog):
    def objective(trial):
        import time
        import types

        if trial.number == 1:
            trial.report(5, step=1)
            time.sleep(600)
        if trial.number == 2 and not os.path.exists("checkpoint"):
            open("checkpoint", "w").close()
            raise OSError("flaky")
        if trial.number == 3:
            # Only its class matters, and Optuna takes a second to load.
            errors = sys.modules["optuna.exceptions"] = types.ModuleType("optuna.exceptions")
            errors.TrialPruned = type("TrialPruned", (Exception,), {})
            trial.report(0.1, step=1)
            raise errors.TrialPruned
        if trial.number == 4:
            os.kill(os.getpid(), signal.SIGKILL)
        return float(os.environ["LOSS"])

    study = client.create_study(spec(early_stopping={"name": "threshold", "settings": {"max": 1}}))
    best = study.optimize(objective, max_trials=4, run={"retries": 1, "env": {"LOSS": "3"}}, **in_jobs)
    # What a function returns is no metric point, so no rule judges it.
    assert (best.number, best.run_number, best.metrics) == (2, 2, {"loss": 3})
    assert "OSError: flaky" in best.logs()
    assert [(trial.state, trial.message[:23]) for trial in study.list_trials()] == [
        ("stopped", "stopped early at step 1"),
        ("succeeded", ""),
        ("stopped", "pruned by its function"),
        ("failed", "killed by SIGKILL (out "),
    ]
    assert caplog.messages == ["trial 4 failed: killed by SIGKILL (out of memory?)"]


def test_the_study_keeps_nothing_of_a_function_so_the_next_call_may_bring_another(client, in_jobs):
    study = client.create_study(spec(repeats=2))
    before = study.spec
    study.optimize(lambda trial: {}, max_trials=1, catch=InvalidArgumentError, **in_jobs)
    assert study.get_trial(1).message.endswith("the result lacks the objective `loss`")
    study.retry(1)
    study.optimize(lambda trial: trial.seed, max_trials=1, **in_jobs)
    study.optimize(lambda trial: trial.seed, max_trials=1)
    first, repeat = study.list_trials()
    assert [(each.worker, each.metrics["loss"]) for each in (first, repeat)] == [
        ("local", first.seed),
        ("", first.seed + 1),
    ]
    assert (study.spec, study.revision) == (before, 1)


def test_ctrl_c_ends_the_jobs_and_gives_their_trials_back(client, in_jobs, tmp_path):
    def objective(trial):
        import time

        (tmp_path / "pid-1").write_text(str(os.getpid()))
        time.sleep(600)

    study, main = client.create_study(spec(budget={"max_trials": 1})), threading.main_thread().ident
    threading.Thread(target=lambda: pid_of(tmp_path, 1) and signal.pthread_kill(main, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        study.optimize(objective, **in_jobs)
    assert is_gone(pid_of(tmp_path, 1))
    assert study.optimize(lambda trial: 1).number == 1


def test_it_waits_for_the_job_that_a_killed_caller_has_left(client, in_jobs, monkeypatch):
    study = client.create_study(spec(budget={"max_trials": 1}))
    with monkeypatch.context() as patch:
        patch.setattr(JobRunner, "collect", lambda *_: sys.exit())
        patch.setattr(JobRunner, "close", lambda _: None)
        with pytest.raises(SystemExit):
            study.optimize(lambda trial: 1, **in_jobs)
    assert study.optimize(lambda trial: 2, **in_jobs).metrics == {"loss": 1}


def test_a_job_reads_the_callers_files_and_writes_its_own(client, in_jobs):
    def objective(trial):
        Path("model.pt").write_text(Path("model.pt").read_text() + " tuned")
        return float(Path("data/loss.txt").read_text())

    write_files(Path.cwd(), {"data/loss.txt": "0.25", "model.pt": "old", "other.pt": "unused"})
    best = client.create_study(spec()).optimize(objective, max_trials=1, **in_jobs)
    assert best.metrics == {"loss": 0.25}
    assert [(output.path, output.size) for output in best.list_outputs()] == [("model.pt", len("old tuned"))]
    assert Path("model.pt").read_text() == "old"


OTHER_VERSION = (
    "import sys, runpy; sys.version_info = 3, 9; del sys.argv[0]; runpy.run_path(sys.argv[0], {}, '__main__')"
)


@pytest.mark.parametrize(
    ("python", "message"),
    [
        ([sys.executable, "-c", OTHER_VERSION], rf"is from Python 3\.{sys.version_info.minor}, and .* is Python 3\.9"),
        ([sys.executable, "-I", "-S"], "has no tunery .* Install it there"),
        (sys.executable, "needs the module `only_here`"),
        ("~/absent/python", "absent/python"),
    ],
)
def test_a_worker_that_cannot_load_the_function_says_why_and_costs_no_trial(
    client, python, message, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(write_files(tmp_path / "site-packages", {"only_here.py": "LOSS = 1"}))
    only_here = __import__("only_here")
    study = client.create_study(spec(budget={"max_trials": 1}))
    try:
        with pytest.raises(FailedPreconditionError, match=f"cannot start on worker `local`: .*{message}"):
            study.optimize(lambda trial: only_here.LOSS, workers="local", python=python, catch=Exception)
    finally:
        del sys.modules["only_here"]
    assert study.optimize(lambda trial: 1).number == 1
