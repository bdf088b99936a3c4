import io
import sys

import pytest

from tests.rig import spec


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def _plain_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")


def test_a_terminal_gets_a_bar_and_piped_output_stays_in_its_pipe(client, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    study = client.create_study(spec(name="[bold]s", budget={"max_trials": 1}))
    study.optimize(lambda trial: print("training") or 0.25, n_jobs=2)
    assert "[bold]s: 1/1 trials, best loss=0.25 (trial 1)" in terminal.getvalue()
    assert capsys.readouterr().out == "training\n"


def test_a_function_in_this_process_has_the_terminal_to_itself_unless_a_bar_is_asked_for(client, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    study = client.create_study(spec())
    study.optimize(lambda trial: 1, max_trials=1)
    assert terminal.getvalue() == ""
    study.optimize(lambda trial: 1 / (trial.number - 2), max_trials=3, catch=ZeroDivisionError, progress=True)
    assert "s: 3/3 trials, 1 failed, best loss=0.5 (trial 4)" in terminal.getvalue()
