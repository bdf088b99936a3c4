import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from tests import rig
from tests.events import appending, lagging_study, record
from tests.rig import managed, until
from tunery.errors import InvalidArgumentError

OUT = '"$TUNERY_OUTPUT_DIR"'


def curve(trial, name="loss"):
    return [(each.step, each.value) for each in trial.metric_log(name)]


def run(client, command, metrics, **sections):
    return client.create_study(managed(command, metrics=metrics, **sections)).wait().get_trial(1)


def evaluation(command, **settings):
    return {"source": "evaluation", "command": command, **settings}


def test_a_trial_is_stopped_early_from_its_event_files(client):
    script, sections = lagging_study()
    good, bad = client.create_study(managed(script, 2, **sections)).wait().list_trials()
    assert (good.state, curve(good), good.logs()) == ("succeeded", [(1, 1), (2, 0.5), (4, 0.25)], "loss=0\n")
    assert (bad.state, curve(bad)) == ("stopped", [(1, 8)])
    assert bad.message.startswith("stopped early at step 1")


@rig.on_sqlite
@pytest.mark.parametrize("is_relayed", [False, True])
def test_a_file_is_read_once_across_managers(start_manager, connect, tmp_path, is_relayed):
    path = f"{tmp_path}/{{{{ trial.number }}}}.csv" if is_relayed else "{{ trial.output_dir }}/1.csv"
    file = f"{tmp_path if is_relayed else OUT}/1.csv"
    script = f"printf 'loss\\n3\\n0.' > {file}; {rig.gated(tmp_path)}; printf 25 >> {file}"
    first = start_manager()
    study = connect(first).create_study(managed(script, metrics={"source": "file", "path": path}))
    until(lambda: [each for each in study.list_trials() if each.metrics])
    first.stop()
    rig.open_gate(tmp_path)
    trial = connect(start_manager()).get_study("s").wait().get_trial(1)
    assert (trial.state, curve(trial), trial.logs()) == ("succeeded", [(1, 3), (2, 0.25)], "loss=2\nloss=1\n")


@rig.on_sqlite
def test_an_earlier_runs_file_a_pipe_and_a_link_out_give_nothing(client, tmp_path):
    (tmp_path / "other").write_text("loss=5\n")
    script = f"cd {OUT}; [ -e a.log ] && exit; mkfifo b.log; ln -s {tmp_path}/other c.log; echo loss=1 > a.log; exit 1"
    trial = run(client, script, {"source": "file", "path": "*.log"}, run={"retries": 1})
    assert (
        trial.message
        == "exited 0 but never wrote `loss`; it wrote no `*.log` in its TUNERY_OUTPUT_DIR, or left it empty"
    )


@rig.on_sqlite
@pytest.mark.parametrize("is_relayed", [False, True])
def test_a_secret_in_a_file_is_masked(start_manager, connect, tmp_path, monkeypatch, is_relayed):
    monkeypatch.setenv("API_KEY", "hunter2hunter2")
    client = connect(start_manager({"workers": {"local": {"secrets": ["API_KEY"], "poll_interval": 0.02}}}))
    script = f"printf '%s\\n' $API_KEY 1 > {tmp_path if is_relayed else OUT}/m.csv"
    metrics = {"source": "file", "path": f"{tmp_path}/m.csv" if is_relayed else "m.csv"}
    trial = run(client, script, metrics, run={"secrets": ["API_KEY"]})
    assert trial.metrics == {"***": 1}
    assert trial.message.endswith("m.csv` was read as UTF-8 CSV; saw: ***")


@rig.on_sqlite
def test_every_source_works_on_an_agent_started_by_hand(start_manager, connect, spawn, home):
    manager = start_manager({"workers": {"agents": {"kind": "agent", "poll_interval": 0.05}}})
    env = os.environ | {"TUNERY_TOKEN": manager.token, "TUNERY_HOME": str(home / "elsewhere")}
    spawn(rig.TUNERY, "agent", "--address", manager.address, "--slots", 3, env=env)
    script = f"echo loss=9; printf 'step,loss\\n1,2\\n' > {OUT}/m.csv; {appending(record(1, loss=3))}"
    sources = {
        "file": {"source": "file", "path": "m.csv"},
        "tensorboard": "tensorboard",
        "evaluation": evaluation("echo loss=$(wc -c < {{ trial.output_dir }}/m.csv)"),
    }
    client = connect(manager)
    studies = [
        client.create_study(managed(script, name=name, metrics=metrics, run={"workers": ["agents"]}))
        for name, metrics in sources.items()
    ]
    trials = [study.wait(rig.PATIENCE).get_trial(1) for study in studies]
    assert [(each.state, each.metrics["loss"]) for each in trials] == [("succeeded", loss) for loss in (2, 3, 14)]


@rig.on_sqlite
def test_a_file_with_two_names_is_read_once(client):
    script = f"cd {OUT}; mkdir run; ln -s run latest; printf 'loss\\n3\\n2\\n' > run/m.csv"
    assert curve(run(client, script, {"source": "file", "path": "*/m.csv"})) == [(1, 3), (2, 2)]


@rig.on_sqlite
def test_an_evaluation_waits_for_the_slot_that_its_undriven_training_gave_up(start_manager, connect, tmp_path):
    config = {"workers": {"local": {"poll_interval": 0.02, "slots": 1}}}
    (other := tmp_path / "other").mkdir()
    first = start_manager(config)
    connect(first).create_study(managed(rig.gated(tmp_path), metrics=evaluation("echo loss=7")))
    rig.pid_of(tmp_path, 1)
    first.stop()
    rig.open_gate(tmp_path)
    client = connect(start_manager(config, embedded=True))
    holder, study = client.create_study(managed(rig.gated(other), name="other")), client.get_study("s")
    with ThreadPoolExecutor() as threads:
        try:
            threads.submit(holder.wait, rig.PATIENCE)
            rig.pid_of(other, 1)
            threads.submit(study.wait, rig.PATIENCE)
            until(lambda: (trial := study.get_trial(1)).state == "failed" or "needs a slot" in trial.message)
        finally:
            rig.open_gate(other)
    assert (study.get_trial(1).state, study.get_trial(1).metrics["loss"], rig.starts(tmp_path)) == ("succeeded", 7, [1])


@rig.on_sqlite
@pytest.mark.parametrize(
    ("last", "ending"),
    [
        ("loss=1", ("succeeded", "")),
        ("", ("failed", "the evaluation failed: exited 0 but printed `loss` only during the training")),
    ],
)
def test_a_score_from_during_the_training_is_not_its_result(client, tmp_path, last, ending):
    train = f"echo loss=5 > {OUT}/score; {rig.gated(tmp_path)}; echo {last} > {OUT}/score"
    study = client.create_study(managed(train, metrics=evaluation(f"cat {OUT}/score", every="100ms")))
    for _, trials in study.watch():
        if any("loss" in each.metrics for each in trials):
            rig.open_gate(tmp_path)
    assert (study.get_trial(1).state, study.get_trial(1).message) == ending


def test_an_evaluation_job_gives_the_result_and_outlives_a_manager(start_manager, connect, tmp_path, home):
    train = f"echo trained >> {tmp_path}/trainings; echo epoch=5 loss=9; echo {{{{ x }}}} > {OUT}/model"
    score = evaluation(f"{rig.gated(tmp_path)}; echo loss=$(cat {{{{ trial.output_dir }}}}/model) n=$N", env={"N": "2"})
    first = start_manager()
    study = connect(first).create_study(managed(train, metrics=score))
    until(lambda: [each for each in study.list_trials() if "loss" in each.metrics])
    assert (study.get_trial(1).state, study.get_trial(1).message) == ("running", "evaluating")
    first.stop()
    rig.open_gate(tmp_path)
    trial = connect(start_manager()).get_study("s").wait().get_trial(1)
    assert (trial.state, trial.metrics) == ("succeeded", {"loss": trial.parameters["x"], "n": 2, "training/loss": 9})
    assert curve(trial) == [(5, trial.parameters["x"])]
    assert trial.logs().startswith(
        "epoch=5 loss=9\n[tunery: the training has ended, and the evaluation follows]\nloss=2"
    )
    assert ((tmp_path / "trainings").read_text(), rig.starts(tmp_path)) == ("trained\n", [1])
    assert not list((home / "jobs").glob("**/*-1-1*"))


@rig.on_sqlite
@pytest.mark.parametrize(
    ("train", "score", "message"),
    [
        ("echo ValueError: x; exit 3", {"command": "echo loss=1"}, "exit code 3: ValueError: x"),
        ("echo ValueError: x", {"command": "echo no model; exit 4"}, "the evaluation failed: exit code 4: no model"),
        (
            "echo loss=1",
            {"command": "true"},
            "the evaluation failed: exited 0 but never printed `loss`; saw: training/loss",
        ),
        ("true", {"command": "sleep 60", "timeout": 0.2}, "the evaluation failed: timed out after 0.2s"),
    ],
)
def test_an_evaluations_failure_is_told_from_the_trainings(client, train, score, message):
    trial = run(client, train, {"source": "evaluation", **score})
    assert (trial.state, trial.message) == ("failed", message)


@rig.on_sqlite
def test_an_evaluation_sees_the_config_file_that_the_training_saw(client, tmp_path):
    (tmp_path / "train.yaml").write_text("epochs: 1\n")
    score = evaluation(f"cmp {{{{ trial.config }}}} {OUT}/seen && echo loss=1")
    train = f"cp {{{{ trial.config }}}} {OUT}/seen; echo {{{{ x }}}}"
    trial = run(client, train, score, run={"config": "train.yaml", "directory": str(tmp_path)})
    assert (trial.state, trial.message) == ("succeeded", "")


@rig.on_sqlite
@pytest.mark.parametrize(("is_moved", "trainings"), [(False, 1), (True, 2)])
def test_a_lost_evaluation_trains_again_only_on_another_host(
    start_manager, connect, tmp_path, monkeypatch, is_moved, trainings
):
    first = start_manager()
    connect(first).create_study(managed(f"echo >> {tmp_path}/trained", metrics=evaluation(rig.gated(tmp_path))))
    program = psutil.Process(rig.pid_of(tmp_path, 1))
    first.stop()
    supervisor = program.parent()
    assert "supervisor.py" in " ".join(supervisor.cmdline())
    supervisor.kill()
    with suppress(psutil.NoSuchProcess):
        program.kill()
    until(lambda: rig.is_gone(program.pid))
    rig.open_gate(tmp_path)
    if is_moved:
        monkeypatch.setattr("socket.gethostname", lambda: "elsewhere")
        monkeypatch.setenv("TUNERY_HOST_ID", "elsewhere")
    trial = connect(start_manager()).get_study("s").wait().get_trial(1)
    assert (trial.state, trial.metrics, rig.starts(tmp_path)) == ("succeeded", {"loss": 1}, [1, 1])
    assert (tmp_path / "trained").read_text() == "\n" * trainings


@rig.on_sqlite
def test_a_retry_of_an_evaluation_does_not_train_again(client):
    score = f"cd {OUT}; echo >> scored; [ $(wc -l < scored) = 2 ] && echo loss=$(wc -l < trained)"
    trial = run(client, f"echo >> {OUT}/trained", evaluation(score), run={"retries": 1})
    assert (trial.state, trial.metrics) == ("succeeded", {"loss": 1})


@rig.on_sqlite
def test_an_evaluation_during_the_training_stops_it_early(client):
    stopping = {"name": "threshold", "settings": {"max": 5, "min_reports": 1}}
    score = evaluation(["cat", "{{ trial.output_dir }}/score"], every="100ms")
    trial = run(client, f"echo epoch=3; echo loss=7 > {OUT}/score; sleep 600", score, early_stopping=stopping)
    assert (trial.state, curve(trial)) == ("stopped", [(3, 7)])


@rig.on_sqlite
def test_what_cannot_work_is_refused(client):
    for metrics, field, problem in [
        ("file", "metrics.path", "name the file"),
        ({"source": "file", "path": "../x"}, "metrics.path", "`..`"),
        ({"source": "file", "path": "{{ x }}.csv"}, "metrics.path", "no other template"),
        ({"source": "file", "path": "**/a.csv"}, "metrics.path", "in place of `**`"),
        ({"path": "x"}, "metrics.path", "only for `source: file` or `tensorboard`"),
        ({"source": "tensorboard", "patterns": "(?P<a>1)"}, "metrics.patterns", "only text"),
        ("evaluation", "metrics.command", "name the program"),
        (evaluation(["a", "{{ y }}"]), "metrics.command[1]", "y"),
        (evaluation("a", every="1ms"), "metrics.every", "0.1 s or more"),
        (evaluation("a", resources={"gpu": 1}), "metrics.resources.gpu", "cannot have more"),
        ({"source": "evaluation", "template": {"kind": "Job"}}, "metrics.template", "takes no template"),
    ]:
        with pytest.raises(InvalidArgumentError) as refusal:
            client.create_study(managed("true", metrics=metrics))
        assert (refusal.value.field, problem in refusal.value.problem) == (field, True), refusal.value
    with pytest.raises(InvalidArgumentError, match=r"early_stopping: .* add `every: 60s`"):
        client.create_study(managed("true", metrics=evaluation("a"), early_stopping="median"))
