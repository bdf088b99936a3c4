"""Scripts that use the real wandb, as trials."""

import http.server
import json
import shutil
import sys
import threading

import pytest
import yaml

from tests import rig
from tunery_server.execution.jobs import wandb_agent, wandb_hook


@pytest.fixture
def database(home):
    return f"sqlite:///{home}/tunery.db"


@pytest.fixture
def server():
    """Stands where W&B's would, and notes what it is asked."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            listener.paths.append(self.path)
            self.send_error(401)

        do_GET = do_POST

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.paths, listener.url = [], f"http://127.0.0.1:{listener.server_port}"
        threading.Thread(target=listener.serve_forever, args=(0.01,)).start()
        yield listener
        listener.shutdown()


def trials_of(client, source):
    study = client.create_study(source)
    study.wait()
    trials = study.list_trials()
    assert {trial.state for trial in trials} <= {"succeeded", "stopped"}, trials[-1].logs()
    return trials


def curve(trial, metric):
    return [(point.step, point.value) for point in trial.metric_log(metric)]


def test_the_example_runs(client, tmp_path):
    sweep = shutil.copytree(rig.ROOT / "examples/wandb", tmp_path / "wandb") / "sweep.yaml"
    sweep.write_text(sweep.read_text().replace("run_cap: 12", "run_cap: 1"))
    (trial,) = trials_of(client, sweep)
    losses = [value for _, value in curve(trial, "val_loss")]
    assert len(losses) == 20
    assert trial.metrics["val_loss"] == losses[-1] < losses[0]


UNCHANGED = """
import json, os, subprocess, sys
os.environ["WANDB_MODE"] = "online"
import numpy, sitecustomize, wandb
assert sitecustomize.IS_THE_USERS and "WANDB_SERVICE" not in os.environ
assert wandb.login(key="0" * 40)

def train():
    run = wandb.init(mode="online", project="own", config={"opt": {"lr": 9, "kept": 1}, "a.b": 9})
    wandb.config.update({"a.b": 8})
    assert dict(run.config) == {"opt": {"lr": 1e-05, "kept": 1}, "a.b": "no"}, run.config
    assert json.load(open(sys.argv[1])) == {"opt": {"lr": 1e-05}, "a.b": "no"}
    assert run.name == "trial-1"
    assert run.sweep_id and not run.settings.sweep_id and run.project == "own"
    run.define_metric("acc", summary="max")
    for epoch in range(3):
        print("loss=77", file=sys.stderr)
        wandb.log({"val": {"x": numpy.float32(epoch)}, "acc": [0.1, 0.9, 0.5][epoch]}, step=10 * epoch, commit=False)
        run.log({"loss": numpy.array([3.0 - epoch]), "epoch": epoch, "many": numpy.ones(2)}, step=10 * epoch)
    wandb.summary["test"] = 4
    report = "import runpy, sys; runpy.run_path(sys.argv[1])['_write']([('from_child', 5)])"
    subprocess.run([sys.executable, "-c", report, os.environ["PYTHONPATH"].split(":")[0] + "/sitecustomize.py"])

wandb.agent(wandb.sweep({}), function=train, count=5)
del os.environ["WANDB_SWEEP_ID"]
wandb.init().log({"loss": 55})
try:
    wandb.Api()
except RuntimeError as error:
    assert "WANDB_MODE: online" in str(error)
else:
    sys.exit(1)
"""


def test_an_unchanged_script_gets_its_config_and_reports_with_no_server(client, tmp_path, server, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "online")
    monkeypatch.setenv("WANDB_SERVICE", "stale")
    script = f'exec {sys.executable} train.py "$1" >out'
    sweep = {
        "method": "grid",
        "metric": {"name": "loss", "goal": "minimize"},
        "parameters": {"opt": {"parameters": {"lr": {"value": 1e-5}}}, "a.b": {"value": "no"}},
        "command": ["${env}", "PYTHONPATH=lib", f"WANDB_BASE_URL={server.url}", "sh", "-c", script, "sh"],
    }
    sweep["command"].append("${args_json_file}")
    files = {"train.py": UNCHANGED, "lib/sitecustomize.py": "IS_THE_USERS = True", "sweep.json": json.dumps(sweep)}
    rig.write_files(tmp_path, files)
    (trial,) = trials_of(client, tmp_path / "sweep.json")
    assert curve(trial, "loss") == [(0, 3), (10, 2), (20, 1)]
    assert trial.metrics == {"loss": 1, "acc": 0.9, "acc.max": 0.9, "val.x": 2, "epoch": 2, "test": 4, "from_child": 5}
    assert not server.paths


def test_a_run_that_the_script_finishes_as_failed_fails_its_trial(client):
    script = "import wandb; wandb.init().log({'loss': 1}); wandb.finish(exit_code=3)"
    trial = client.create_study(rig.managed([sys.executable, "-c", script], run={"wandb": True})).wait().get_trial(1)
    assert trial.state == "failed"
    assert "finished its W&B run with the exit code 3" in trial.logs()


def test_a_running_script_is_stopped_by_its_count_of_logs(client, tmp_path):
    script = """
import time, wandb
loss = wandb.init().config.loss
for count in 1, 2:
    wandb.log({"loss": loss}, step=1000 * count // loss)
time.sleep(1000 * (loss == 3))
"""
    sweep = {
        "program": "train.py",
        "method": "grid",
        "metric": {"name": "loss", "goal": "minimize"},
        "parameters": {"loss": {"values": [1, 2, 3]}},
        "early_terminate": {"type": "hyperband", "min_iter": 2},
    }
    rig.write_files(tmp_path, {"train.py": script, "sweep.json": json.dumps(sweep)})
    trials = trials_of(client, tmp_path / "sweep.json")
    assert [trial.state for trial in trials] == ["succeeded", "succeeded", "stopped"]
    assert curve(trials[2], "loss") == [(1, 3), (2, 3)]


def test_the_studys_own_variable_takes_wandb_online(client, tmp_path, server):
    script = "import wandb\ntry: wandb.init()\nexcept Exception: print('loss=1')"
    env = {"WANDB_MODE": "online", "WANDB_BASE_URL": server.url, "WANDB_INIT_TIMEOUT": "20", "HOME": str(tmp_path)}
    script = f"import os; os.environ['WANDB_API_KEY'] = '0' * 40\n{script}"
    trials_of(client, rig.managed([sys.executable, "-c", script], run={"wandb": True, "env": env}, metrics="stdout"))
    assert "/graphql" in server.paths


def test_a_grid_with_no_metric_runs_every_point(client):
    sweep = {"method": "grid", "command": ["true", "${args}"], "parameters": {"x": {"values": ["b", "a"]}}}
    assert [(trial.parameters["x"], trial.message) for trial in trials_of(client, sweep)] == [("b", ""), ("a", "")]


def test_the_config_keeps_its_types_as_wandb_reads_it():
    values = [
        1e-05,
        1e20,
        1,
        "1",
        "no",
        "1e-5",
        "1:30",
        "010",
        "~",
        "=",
        "2024-01-01",
        "é\n😀",
        None,
        True,
        [{"a": 1.0}],
    ]
    text = wandb_agent.files({"on": values}, {})["config.yaml"]
    assert text.isascii()
    assert repr(yaml.safe_load(text)["on"]["value"]) == repr(values)


@pytest.fixture
def rows(monkeypatch, tmp_path):
    """What reporters write."""
    written = []
    monkeypatch.setattr(wandb_hook, "_write", lambda pairs: written.append(dict(pairs)))
    monkeypatch.setattr(wandb_hook, "_PRIMARY_MARK", str(tmp_path / "mark"))
    return written


def test_an_uncommitted_row_is_reported_with_the_rest_of_it(rows):
    reporter = wandb_hook.Reporter(is_primary=True)
    reporter.log({"a": 1, "flag": True, "text": "2", "_runtime": 3}, commit=False)
    reporter.log({"a": 2, "b": 3})
    reporter.log({"a": 4}, commit=False)
    reporter.finish()
    assert rows == [{"a": 2, "b": 3}, {"a": 4}]


def test_a_split_is_not_taken_for_a_fold(rows):
    wandb_hook.Reporter(is_primary=True).log({"loss": 1, "split": 0, "fold": 2})
    assert rows == [{"loss": 1, "fold": 2}]


def test_a_step_that_goes_back_is_dropped_as_by_wandb(rows):
    reporter = wandb_hook.Reporter(is_primary=True)
    for value, step in (1, 5), (2, 4), (3, None), (4, None):
        reporter.log({"a": value}, step=step)
    assert rows == [{"_step": 5, "a": 1}, {"_step": 5, "a": 3}, {"_step": 6, "a": 4}]


def test_a_summary_overrides_a_logged_metric_only_at_the_end(rows):
    reporter = wandb_hook.Reporter(is_primary=True)
    reporter.define_metric("val/*", "max")
    for value in 2, 1:
        reporter.log({"a": value, "val/loss": value})
        reporter.update_summary({"a": 9})
    reporter.finish({"a": 9, "val/loss": {"max": 2}, "from_events": 7, "_wandb": {"runtime": 1}})
    assert [row.pop("val/loss.max") for row in rows[:2]] == [2, 2]
    assert rows == [{"a": 2, "val/loss": 2}, {"a": 1, "val/loss": 1}, {"a": 9, "from_events": 7}]


def test_another_rank_reports_only_while_the_first_has_no_run(rows):
    other = wandb_hook.Reporter(is_primary=False)
    other.log({"a": 1})
    wandb_hook.Reporter(is_primary=True).log({"a": 2})
    other.log({"a": 3})
    assert rows == [{"a": 1}, {"a": 2}]


def test_a_long_row_comes_in_lines_that_are_written_whole(capfd):
    pairs = [(f"metric/{index}", index / 7) for index in range(400)]
    wandb_hook._write(pairs)
    lines = capfd.readouterr().out.splitlines()
    assert max(map(len, lines)) < 4096
    assert [pair for line in lines for pair in json.loads(line.partition(" ")[2])["metrics"].items()] == pairs
