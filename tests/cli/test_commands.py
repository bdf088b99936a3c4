import csv
import io
import math
import socket
from unittest.mock import ANY

import pytest
from click.testing import CliRunner

from tests.rig import TUNERY, cli, cli_json, gated, managed, python, spec, starts, until, write_study
from tunery_cli.main import tunery

pytestmark = pytest.mark.usefixtures("migrated_home")


@pytest.fixture
def client(client, monkeypatch):
    monkeypatch.setenv("TUNERY_ADDRESS", client.address)
    return client


def test_help_lists_every_command_and_loads_no_grpc():
    script = (
        "import sys; from tunery_cli.main import tunery; tunery(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    *lines, modules = python(script).stdout.splitlines()
    assert tunery.commands.keys() <= {line.split()[0] for line in lines if line}
    assert not {"grpc", "rich", "google"} & set(modules.split())


def test_a_shell_script_runs_trials_itself(client, tmp_path):
    parameters = {"x": {"type": "float", "min": 0, "max": 1}, "c": {"type": "categorical", "values": ["007", 7]}}
    cli("create", write_study(tmp_path, spec(parameters=parameters, budget={"max_trials": 4})))
    assert [trial["number"] for trial in cli_json("suggest", "s", "-n", 3)] == [1, 2, 3]
    assert cli("report", "s", 1, "loss=-2e-1", "--step", 3).stdout == "continue\n"
    cli("complete", "s", 1)
    cli("complete", "s", 2, "--fail", "the oven broke")
    assert cli("run-trial", "s", 3, "--", "echo", "loss=5", cwd=tmp_path).stdout == "trial 3 is succeeded: loss=5\n"
    cli("add", "s", "x=.5", "c=007", "--metric", "loss=nan")
    assert cli_json("suggest", "s") == []
    trials = cli_json("trials", "s")
    assert [(t["state"], t["metrics"], t["worker"]) for t in trials] == [
        ("succeeded", {"loss": -0.2}, ""),
        ("failed", {}, ""),
        ("succeeded", {"loss": 5}, "local"),
        ("infeasible", {"loss": "NaN"}, ""),
    ]
    assert (trials[1]["message"], trials[3]["parameters"]) == ("the oven broke", {"c": "007", "x": 0.5})
    assert [trial["number"] for trial in cli_json("best", "s")] == [1]
    assert [(point["step"], point["value"]) for point in cli_json("metrics", "s", 1)] == [(3, -0.2)]
    assert [(row["name"], row["state"], row["best"]) for row in cli_json("studies")] == [("s", "succeeded", -0.2)]
    assert cli("logs", "s", 3).stdout == "loss=5\n"


def test_a_trial_reports_with_its_own_token(client):
    study = client.create_study(managed(f'"{TUNERY}" report loss=4 --step 2', metrics={"source": "push"})).wait()
    assert (study.get_trial(1).metrics, study.get_trial(1).logs()) == ({"loss": 4}, "continue\n")


def test_the_control_commands_change_a_studys_state(client):
    study = client.create_study(spec())
    failed, running = study.suggest_many(2)
    failed.fail()
    assert cli("retry", "s", "--failed").stdout == "queued again: trial 1\n"
    cli("stop", "s", 2)
    assert running.should_stop()
    for command, state in ("pause", "paused"), ("resume", "active"), ("stop", "stopped"):
        cli(command, "s")
        assert study.state == state
    cli("delete", "s")
    assert client.list_studies() == []


def test_with_no_manager_running_a_command_says_what_is_left_and_stop_ends_the_jobs(spawn, tmp_path):
    file = write_study(tmp_path, managed(gated(tmp_path)))
    assert "no manager has taken this study on" in cli("run", file, "--detach").stderr
    running = spawn(TUNERY, "run", file)
    until(lambda: starts(tmp_path))
    running.kill()
    running.communicate()
    assert cli("stop", "s").stderr == ""
    assert cli_json("studies")[0]["jobs"] == 0


def test_tables_keep_users_text_as_text(client):
    values = ["=1+1", "-rf", 'a,"b"\nc', -1.5]
    study = client.create_study(spec(parameters={"c": {"type": "categorical", "values": values}}, algorithm="grid"))
    study.optimize(lambda trial: {"loss": 0.1 + 0.2, "other": -math.inf})
    rows = list(csv.DictReader(io.StringIO(cli("trials", "s", "--format", "csv").stdout)))
    assert [row["parameters.c"] for row in rows] == ["'=1+1", "'-rf", 'a,"b"\nc', "-1.5"]
    assert (rows[0]["metrics.loss"], rows[0]["metrics.other"]) == ("0.30000000000000004", "-Infinity")
    assert [line.split() for line in cli("trials", "s").stdout.splitlines()][::3] == [
        ["number", "state", "loss", "c", "message"],
        ["3", "succeeded", "0.3", 'a,"b"\\nc'],
    ]


@pytest.mark.parametrize(
    ("arguments", "code", "error"),
    [
        (["trials", "t"], 1, "there is no study `t`"),
        (["trials", "s", "--state", "done"], 2, "not a trial's state"),
        (["logs", "s", "9"], 1, "has no trial 9"),
        (["best", "s"], 1, "has a result yet"),
        (["report", "s", "1", "loss=0,5"], 2, "not a number"),
        (["report", "loss=1"], 2, "study's name"),
        (["add", "s", "x"], 2, "NAME=VALUE"),
        (["run", "nope.yaml"], 2, "nope.yaml"),
        (["workers", "--config", "c.yaml"], 2, "tunery serve"),
    ],
)
def test_a_mistake_is_explained(client, arguments, code, error):
    client.create_study(spec())
    assert error in cli(*arguments, code=code).stderr


def test_an_unreachable_manager_is_one_line_with_its_address():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        (line,) = cli("studies", "--address", address, code=1).stderr.splitlines()
    assert address in line


def test_workers_come_from_the_config_file(tmp_path):
    healthy = {"health": "healthy", "error": "", "last_error": ""}
    (tmp_path / "c.yaml").write_text("workers: {two: {kind: local, slots: 2}}")
    workers = cli_json("workers", "--config", tmp_path / "c.yaml")
    assert workers == [{"name": "two", "kind": "local", "slots": 2, "used": 0, "gpus": ANY, "gpus_used": 0, **healthy}]
    (tmp_path / "c.yaml").write_text("workers: {two: {kind: local, slot: 2}}")
    assert "c.yaml:1: workers.two.slot" in cli("workers", "--config", tmp_path / "c.yaml", code=2).stderr


def test_a_registered_job_that_is_lost_goes_to_the_next_caller(far_worker, tmp_path):
    cli("create", write_study(tmp_path, spec()))
    cli("suggest", "s")
    register = ("run-trial", "s", 1, "--job", "mine")
    assert "--job needs --worker" in cli(*register, code=2).stderr
    assert cli(*register, "--worker", "fra", code=2).stderr.startswith("error: worker: ")
    assert cli(*register, "--worker", "local", code=2).stderr.startswith("error: job: ")
    assert "the next client that asks" in cli(*register, "--worker", "far", code=1).stdout
    assert [(trial["number"], trial["run"]) for trial in cli_json("suggest", "s")] == [(1, 2)]


@pytest.mark.parametrize(
    "line",
    [
        "suggest s --client-id ?",
        "metrics s 1 ?",
        "report s 1 ?=1",
        "add s ?=1",
        "run-trial s 1 --worker local --job ?",
        "run-trial s 1 --worker ? true",
        "run-trial s 1 --env ?=1 true",
        "run-trial s 1 --env A=? true",
        "run-trial s 1 -- echo ?",
    ],
)
def test_an_argument_that_is_not_text_is_refused(client, line):
    client.create_study(spec()).suggest()
    result = CliRunner().invoke(tunery, line.replace("?", "\udcff").split(), catch_exceptions=False)
    assert result.exit_code == 2


def test_a_study_file_may_lie_in_a_folder_whose_name_is_not_text(client, tmp_path):
    assert client.create_study(write_study(tmp_path / "\udcff", spec())).last_status.source.endswith(r"\xff")


def test_the_contract_suite_runs_on_a_configured_worker():
    assert " 2 passed" in cli("test-worker", "local", "--", "-k", "a_job_that_exits").stdout
    assert "did you mean `local`" in cli("test-worker", "locl", code=2).stderr
