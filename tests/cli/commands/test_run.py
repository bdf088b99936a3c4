import json
import os
import pty
import signal
import sys

import pytest

from tests.rig import TUNERY, cli, gated, is_gone, managed, open_gate, pid_of, starts, until, write_study
from tunery_cli.jobs import STOP_PATIENCE

pytestmark = pytest.mark.usefixtures("migrated_home")

GOOD = """\
name: s
objective: {metric: loss, goal: minimize}
parameters:
  x: {type: float, min: 0, max: 1}
budget: {max_trials: 1}
run:
  command: echo loss={{ x }}
"""


def test_a_file_as_users_save_it_runs(client, tmp_path):
    text = """\
name: größe
objective: {metric: 精度, goal: Maximize}
parameters:
  lr: {type: float, min: 1e-5, max: 1e-5}
  wahl: {type: categorical, values: ["no", "007"]}
run:
  command: echo {{ wahl }} {{ lr }} 精度=1
"""
    (tmp_path / "s.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert "exhausted" in cli("run", tmp_path / "s.yaml").stdout
    logs = {trial.logs() for trial in client.get_study("größe").list_trials()}
    assert logs == {"no 1e-05 精度=1\n", "007 1e-05 精度=1\n"}


@pytest.mark.parametrize("command", ["run", "validate"])
@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("max_trials", "max_trails", ":5: budget.max_trails: unknown key; did you mean `max_trials`?"),
        ("budget", "name: t\nbudget", ":5: name: "),
        ("min: 0", "min: 2", ":4: parameters.x.min: "),
        ("max: 1}", "max: 1, scale: log}", ":4: parameters.x.min: "),
        ("{{ x }}", "{{ typo }}", ":7: run.command: "),
        (
            "  x: {type: float, min: 0, max: 1}",
            "  x: {type: int, min: 0, max: 1, when: {y: [1]}}\n  y: {type: int, min: 0, max: 1, when: {x: [1]}}",
            "cycle",
        ),
    ],
)
def test_a_bad_file_is_one_line_and_exit_2(client, tmp_path, monkeypatch, command, old, new, error):
    monkeypatch.setenv("TUNERY_ADDRESS", client.address)
    (tmp_path / "s.yaml").write_text(GOOD.replace(old, new))
    (line,) = cli(command, "s.yaml", code=2, cwd=tmp_path).stderr.splitlines()
    assert line.startswith("error: s.yaml:")
    assert error in line
    assert client.list_studies() == []


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_the_normal_form_is_itself_a_study_file(tmp_path, form):
    (tmp_path / "s.yaml").write_text(GOOD.replace("run:", "run:\n  workers: [elsewhere]"))
    (tmp_path / f"normal.{form}").write_text(cli("validate", tmp_path / "s.yaml", "--format", form).stdout)
    normal = [
        json.loads(cli("validate", tmp_path / f, "--format", "json").stdout) for f in ("s.yaml", f"normal.{form}")
    ]
    assert normal[0] == normal[1]
    assert normal[0]["algorithm"] == {"name": "auto"}


def test_a_dry_run_prints_the_request_and_stores_nothing(client, tmp_path):
    shown = json.loads(cli("run", write_study(tmp_path, managed(["touch", "x={{ x }}"])), "--dry-run").stdout)
    assert shown["requests"]["local"]["command"] == ["touch", f"x={shown['parameters']['x']}"]
    assert client.list_studies() == []


@pytest.mark.parametrize("mended", ["the study file", "the program"])
def test_a_broken_command_shows_its_error_and_carries_on_once_mended(client, tmp_path, mended):
    file = write_study(tmp_path, managed([sys.executable, "train.py"], 7))
    (tmp_path / "train.py").write_text("import no_such_module")
    failed = cli("run", file, code=1)
    assert "5 trials failed in a row; the last: exit code 1: ModuleNotFoundError" in failed.stdout
    if mended == "the program":
        (tmp_path / "train.py").write_text("print('loss=1')")
    else:
        write_study(tmp_path, managed("echo loss=1", 7))
    assert "trials: 7 succeeded" in cli("run", file).stdout


def test_running_again_adds_only_what_a_larger_budget_allows(tmp_path):
    open_gate(tmp_path)
    file = write_study(tmp_path, managed(gated(tmp_path), 2))
    cli("run", file)
    assert "trial 1 succeeded" not in cli("run", file).stdout
    write_study(tmp_path, managed(gated(tmp_path), 3))
    assert "budget.max_trials: 2 -> 3" in cli("run", file).stdout
    assert starts(tmp_path) == [1, 2, 3]


def test_a_live_study_can_be_edited_and_stopped_from_another_terminal(client, spawn, tmp_path):
    file = write_study(tmp_path, managed(gated(tmp_path), 9))
    running = spawn(TUNERY, "run", file)
    until(lambda: starts(tmp_path))
    write_study(tmp_path, managed(gated(tmp_path), 9, {"parallel": 2}))
    cli("run", file, "--detach")
    pids = [pid_of(tmp_path, number) for number in (1, 2)]
    assert cli("stop", "s").stdout == "study `s` is stopped\n"
    assert all(map(is_gone, pids))
    assert running.wait() == 1


def test_ctrl_c_stops_the_trials_which_run_again_on_resuming(client, spawn, tmp_path):
    file = write_study(tmp_path, managed(gated(tmp_path), 3, {"parallel": 2}))
    running = spawn(TUNERY, "run", file, start_new_session=True)
    pids = [pid_of(tmp_path, number) for number in (1, 2)]
    os.killpg(running.pid, signal.SIGINT)
    assert running.communicate()[0].endswith(f"to resume it: tunery run {file}\n")
    assert running.returncode == 130
    assert all(map(is_gone, pids))
    open_gate(tmp_path)
    assert "trials: 3 succeeded" in cli("run", file).stdout
    assert starts(tmp_path) == [1, 1, 2, 2, 3]


def test_ctrl_c_stops_the_trials_though_it_has_ended_the_reader_of_the_output(spawn, tmp_path):
    running = spawn(TUNERY, "run", write_study(tmp_path, managed(f"trap 'sleep 1; exit' TERM; {gated(tmp_path)}")))
    until(lambda: "trial 1 running" in running.stdout.readline())
    pid = pid_of(tmp_path, 1)
    running.stdout.close()
    running.send_signal(signal.SIGINT)
    assert running.wait() == 130
    assert is_gone(pid)


def test_ctrl_c_leaves_jobs_on_other_machines_and_says_so(far_worker, spawn, tmp_path):
    file = write_study(tmp_path, managed(gated(tmp_path), 2, {"parallel": 2}, {"workers": ["local", "far"]}))
    running = spawn(TUNERY, "run", file)
    pids = [pid_of(tmp_path, number) for number in (1, 2)]
    running.send_signal(signal.SIGINT)
    output = running.communicate(timeout=STOP_PATIENCE - 1)[0]
    assert "not on this machine: trial 2;" in output
    assert "to end them: tunery stop s\n" in output
    assert list(map(is_gone, pids)) == [True, False]
    open_gate(tmp_path)
    assert "trials: 2 succeeded" in cli("run", file).stdout
    assert starts(tmp_path) == [1, 1, 2]


def test_ctrl_c_leaves_a_served_managers_study_running(start_manager, connect, spawn, tmp_path):
    manager = start_manager()
    running = spawn(TUNERY, "run", write_study(tmp_path, managed(gated(tmp_path))), "--address", manager.address)
    until(lambda: "trial 1 running" in running.stdout.readline())
    running.send_signal(signal.SIGINT)
    assert f"tunery stop s --address {manager.address}" in running.communicate()[0]
    open_gate(tmp_path)
    assert connect(manager).get_study("s").wait().get_trial(1).run_number == 1


def test_a_terminal_shows_a_live_view_in_which_values_stay_text(spawn, tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "200")
    parameters = {"x": {"type": "int", "min": 1, "max": 9}, "c": {"type": "categorical", "values": ["[/b]\x1b]0;t\a"]}}
    script = f"[ $TUNERY_TRIAL = 1 ] && echo loss=5 && exit; {gated(tmp_path)}"
    ours, theirs = pty.openpty()
    running = spawn(TUNERY, "run", write_study(tmp_path, managed(script, 2, parameters=parameters)), stdout=theirs)
    os.close(theirs)
    screen = b""
    with open(ours, "rb", buffering=0) as terminal:
        for wanted in b"1/2 trials", b"best: trial 1, loss=5", b"trial 2 running: step 1 loss=2", b"outputs:":
            if wanted == b"outputs:":
                open_gate(tmp_path)
            while wanted not in screen:
                screen += terminal.read(65536)
        assert running.wait() == 0
    assert rb"c=[/b]\x1b]0;t\x07" in screen
    assert b"\x1b]0;" not in screen
