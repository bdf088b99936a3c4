import logging
import os
import signal
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig import spec
from tunery.errors import FailedPreconditionError
from tunery.functions import loop
from tunery.study import Study


def test_an_exception_is_raised_with_its_class_and_place_once_the_running_trials_have_finished(client, mode, tmp_path):
    def objective(trial):
        import time

        if trial.number == 1:
            raise ZeroDivisionError("no samples")
        while not os.path.exists(gate):
            time.sleep(0.02)
        return 1

    class OpensGate(logging.Handler):
        def emit(self, record):
            (tmp_path / "gate").touch()

    gate, study = str(tmp_path / "gate"), client.create_study(spec())
    logging.getLogger("tunery").addHandler(handler := OpensGate())
    try:
        with pytest.raises(ZeroDivisionError, match=r"^no samples") as caught:
            study.optimize(objective, catch=KeyError, **mode)
    finally:
        logging.getLogger("tunery").removeHandler(handler)
    assert [trial.state for trial in study.list_trials()] == ["failed", "succeeded"][: mode.get("n_jobs", 1)]
    assert 'raise ZeroDivisionError("no samples")' in str(caught.getrepr())


def test_no_trial_starts_after_the_timeout_and_the_running_one_finishes(client, monkeypatch):
    def objective(trial):
        nonlocal passed
        passed += 400
        return 1

    passed, now = 0, loop.time.monotonic
    monkeypatch.setattr(loop, "time", types.SimpleNamespace(monotonic=lambda: now() + passed))
    study = client.create_study(spec())
    study.optimize(objective, timeout="10m")
    assert [trial.state for trial in study.list_trials()] == ["succeeded"] * 2


def test_the_timeout_also_ends_the_wait_for_a_paused_study(client):
    study = client.create_study(spec())
    study.pause()
    assert study.optimize(lambda trial: 1, timeout=0.05) is None
    assert study.status().counts["total"] == 0


def test_ctrl_c_during_a_suggestion_gives_that_trial_back(client, monkeypatch):
    def interrupted(self, trial):
        signal.raise_signal(signal.SIGINT)
        return make(self, trial)

    study, make = client.create_study(spec()), Study._trial
    with monkeypatch.context() as patch:
        patch.setattr(Study, "_trial", interrupted)
        with pytest.raises(KeyboardInterrupt):
            study.optimize(lambda trial: 1)
    assert [trial.state for trial in study.list_trials()] == ["pending"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_it_runs_in_any_thread(client):
    study = client.create_study(spec(budget={"max_trials": 2}))
    with ThreadPoolExecutor() as thread:
        assert thread.submit(study.optimize, lambda trial: -trial.number).result().number == 2


def test_it_gives_up_when_every_process_dies(client, monkeypatch):
    monkeypatch.setattr(loop, "DEATHS_IN_A_ROW", 2)
    study = client.create_study(spec())
    with pytest.raises(FailedPreconditionError, match=r"2 trials in a row died.*exited with code 3"):
        study.optimize(lambda trial: os._exit(3), n_jobs=2)
    assert {trial.state for trial in study.list_trials()} == {"failed"}
