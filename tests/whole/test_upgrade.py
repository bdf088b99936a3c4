"""What each release has stored, or is in the middle of, carries on under this code."""

import compileall
import functools
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import tunery
from tests.rig import ROOT, cli, gated, managed, missing, on_sqlite, open_gate, python, starts, until, write_study
from tests.whole.released_home import command, describe

RELEASES = [line for line in (ROOT / "releases").read_text().splitlines() if line and not line.startswith("#")]
FOLDERS = ("clients/cli", "clients/controller", "clients/python", "migrations", "server", "workers")
PACKAGES = ("tunery", "tunery_cli", "tunery_migrations", "tunery_server", "tunery_workers")
CLOCKS = ("/active_time", "/update_time")
"""They move on whenever a manager looks after an active study."""
COLLECTORS = ("evaluation", "file", "tensorboard")
SOURCES = {
    "printed": ("", {}),
    "file": ('> "$TUNERY_OUTPUT_DIR/m.log"', {"source": "file", "path": "m.log"}),
    "relayed": ("> FOLDER/relayed.log", {"source": "file", "path": "FOLDER/relayed.log"}),
}


@functools.cache
def path_of(release, base):
    """The PYTHONPATH that has the release's code."""
    (folder := base / f"release-{release}").mkdir(exist_ok=True)
    archive = subprocess.run(["git", "archive", release, *FOLDERS], cwd=ROOT, capture_output=True)
    if archive.returncode:
        missing(f"the checkout lacks the release {release}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    compileall.compile_dir(folder, quiet=1)  # Once, and not in each of the release's processes.
    env = os.environ | {"PYTHONPATH": os.pathsep.join(str(folder / each) for each in FOLDERS)}
    # A package's modules all come from the folder in which the package itself was found.
    script = f"import importlib.util as u; [print(u.find_spec(name).origin) for name in {PACKAGES}]"
    found = python(script, env=env, forked=True)  # As the commands are started.
    assert all(Path(origin).is_relative_to(folder) for origin in found.stdout.splitlines())
    return env["PYTHONPATH"]


@pytest.fixture(params=RELEASES)
def released(request, tmp_path_factory):
    """The environment in which the command `tunery` is that release's."""
    return os.environ | {"PYTHONPATH": path_of(request.param, tmp_path_factory.getbasetemp())}


def test_a_log_that_is_being_read_carries_on_and_a_backup_opens(released, serve, database, tmp_path):
    program = (
        r"printf 'epoch 1\nloss=3\nepoch 2\nloss=2\nepoch 3\nloss=0.'; "
        rf"until [ -e {tmp_path}/gate ]; do sleep 0.05; done; printf '5\nepoch 4\nloss=1\n'"
    )
    (config := tmp_path / "config.yaml").write_text("workers: {local: {slots: 3}}")
    options = ("--db", database, "--config", config)
    old = serve(*options, env=released)
    with tunery.connect(old.address) as client:
        for name, (redirect, metrics) in SOURCES.items():
            command = f"({program}) {redirect}".replace("FOLDER", str(tmp_path))
            metrics = {key: value.replace("FOLDER", str(tmp_path)) for key, value in metrics.items()}
            study = client.create_study(managed(command, name=name, metrics=metrics))
            until(lambda study=study: [trial.step for trial in study.list_trials()] == [3])
    old.kill()
    cli("backup", tmp_path / "backup", "--db", database, env=released)
    cli("export", "printed", tmp_path / "export", "--db", database, env=released)
    assert "has not been upgraded" in cli("export", "printed", tmp_path / "unrecorded", "--db", database).stderr

    with tunery.connect(serve(*options).address) as client:
        open_gate(tmp_path)
        for name in SOURCES:
            study = client.get_study(name).wait()
            study.update(objective={"metric": "loss", "goal": "minimize", "use": "best"})
            trial = study.best_trial()
            assert [(point.step, point.value) for point in trial.metric_log()] == [(1, 3), (2, 2), (3, 0.5), (4, 1)]
            assert (trial.run_number, trial.metrics) == (1, {"loss": 0.5})

    cli("restore", tmp_path / "backup", "--db", tmp_path / "restored.db")
    cli("import", tmp_path / "export", "--db", tmp_path / "imported.db")
    for file in ("restored.db", "imported.db"):
        with tunery.connect(serve("--db", tmp_path / file).address) as client:
            assert [point.value for point in client.get_study("printed").get_trial(1).metric_log()][:2] == [3, 2]


def test_a_stored_study_keeps_running_in_place_until_its_file_says_otherwise(released, tmp_path):
    def run(trials, env=None, **run):
        study = managed("echo x >> count; echo loss=1", trials, run=run)
        cli("run", write_study(tmp_path / "project", study), env=env)
        return len((tmp_path / "project/count").read_text().split())

    assert [run(1, released), run(2), run(3, in_place=False)] == [1, 2, 2]


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize(
    "file", ["config/study.yaml", "pbt/study.yaml", *(f"collectors/{each}.yaml" for each in COLLECTORS)]
)
@on_sqlite
def test_the_releases_examples_run_unchanged(release, file, client, tmp_path, monkeypatch):
    archive = subprocess.run(["git", "archive", release, "examples"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        missing(f"the checkout lacks the release {release}")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    study = client.apply_study(tmp_path / "examples" / file, pause=True).study
    study.update(budget={"max_trials": 5 if "pbt" in file else 2})
    study.resume()
    assert {trial.state for trial in study.wait().list_trials()} <= {"succeeded", "stopped"}
    assert study.best_trial().code


def differences(then, now, path=""):
    """A key that only `now` has is none, since a later version may say more."""
    if isinstance(then, dict) and isinstance(now, dict):
        pairs = [(key, value, now.get(key, "missing")) for key, value in then.items()]
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        pairs = [(index, value, now[index]) for index, value in enumerate(then)]
    else:
        is_kept = now >= then if path.endswith(CLOCKS) else now == then
        return [] if is_kept else [f"{path}: {then!r} became {now!r}"]
    return [line for key, old, new in pairs for line in differences(old, new, f"{path}/{key}")]


@pytest.fixture
def old_home(released, serve, database, home, tmp_path):
    """A home that the release's client, command line and manager made. The manager was killed while a job ran."""
    (home / "config.yaml").write_text("workers: {local: {slots: 2, poll_interval: 0.05}}")
    old = serve("--db", database, env=released)
    script = Path(__file__).with_name("released_home.py").read_text()
    made = json.loads(python(script, old.address, database, tmp_path, gated(tmp_path), env=released).stdout)
    old.kill()
    del made["described"]["listed"]["running"]["driver"]  # The next manager takes its place.
    return SimpleNamespace(**made)


def test_a_home_is_found_whole_and_carries_on(old_home, serve, database, tmp_path):
    """One test, since the home takes long to make and each check moves it on."""
    check_that_it_holds_every_kind_of_thing(old_home.described)
    manager = serve("--db", database)
    assert differences(old_home.described, describe(manager.address, tmp_path)) == []
    check_tokens(manager, old_home.tokens)
    with tunery.connect(manager.address) as client:
        check_that_the_job_is_adopted(client, tmp_path)
        check_that_the_lease_and_the_model_carry_on(client)
        check_that_the_front_carries_on(client)
        check_that_the_constraint_holds(client)
        check_that_the_grid_is_finished(client)
        check_that_managed_studies_carry_on(client)
    manager.kill()

    for name in ("pareto", "managed"):
        command("import", tmp_path / f"{name}.tunery", "--db", tmp_path / "imported.db")
    command("restore", tmp_path / "backup", "--db", tmp_path / "restored.db")
    for file, names in ("imported.db", ["pareto", "managed"]), ("restored.db", ["pareto", "managed", "modelled"]):
        copy = serve("--db", tmp_path / file)
        studies = {name: old_home.described["studies"][name] for name in names}
        assert differences(studies, describe(copy.address, tmp_path)["studies"]) == []
        with tunery.connect(copy.address) as client:
            check_that_the_front_carries_on(client)
        copy.kill()


def check_that_it_holds_every_kind_of_thing(described):
    studies = described["studies"]
    modelled = studies["modelled"]["trials"]
    states = ["failed", "stopped", "infeasible", "stopped", "succeeded", "running"]
    assert [trial["state"] for trial in modelled] == ["succeeded"] * 6 + states
    assert (modelled[5]["origin"], modelled[10]["worker"]) == ("tpe", "local")
    assert [trial["number"] for trial in studies["pareto"]["best"]] == [1, 4, 2, 8, 5]
    for name in ("managed", "uploaded"):
        assert ["a warning" in log for log in studies[name]["logs"]] == [True, True]
        assert [path for files in studies[name]["outputs"] for path, _ in files] == ["model/weights"] * 2
    assert described["listed"]["uploaded"]["owner"] == "ada"
    assert [trial["state"] for trial in studies["running"]["trials"]] == ["running"]


def check_tokens(manager, tokens):
    with tunery.connect(manager.address, token=tokens["ada"]) as ada:
        assert ada.get_study("uploaded").update(budget={"parallel": 2})
        with pytest.raises(tunery.PermissionDeniedError):
            ada.get_study("grid").stop()
    with tunery.connect(manager.address, token=tokens["wall"]) as viewer, pytest.raises(tunery.PermissionDeniedError):
        viewer.get_study("grid").suggest()
    with pytest.raises(tunery.UnauthenticatedError), tunery.connect(manager.address, token=tokens["revoked"]) as client:
        client.list_studies()


def check_that_the_job_is_adopted(client, folder):
    open_gate(folder)
    trial = client.get_study("running").wait().get_trial(1)
    assert (trial.state, trial.run_number, trial.metrics) == ("succeeded", 1, {"loss": 1})
    assert (trial.logs(), starts(folder)) == ("loss=2\nloss=1\n", [1])


def check_that_the_lease_and_the_model_carry_on(client):
    study = client.get_study("modelled")
    leased, fresh = study.suggest(client_id="oven"), study.suggest()
    assert (leased.number, fresh.number, fresh.origin) == (12, 13, "tpe")
    leased.report({"loss": 0.125}, step=2)
    leased.complete()
    fresh.complete(1)
    assert [(point.run, point.value) for point in leased.metric_log()] == [(1, 4), (1, 0.125)]
    assert study.best_trial().number == 12


def check_that_the_front_carries_on(client):
    study = client.get_study("pareto")

    def front():
        return [trial.number for trial in study.best_trials()]

    study.suggest().complete((6, 5))
    assert front() == [1, 4, 2, 8, 5]
    study.suggest().complete((3, 5))
    assert front() == [1, 10, 8, 5]
    study.get_trial(10).update((9, 9))
    assert front() == [1, 4, 2, 8, 5]


def check_that_the_constraint_holds(client):
    study = client.get_study("constrained")
    study.suggest().complete({"loss": 0, "latency": 21})
    assert study.best_trial().number == 3
    study.suggest().complete({"loss": 1.5, "latency": 5})
    assert study.best_trial().number == 5


def check_that_the_grid_is_finished(client):
    study = client.get_study("grid")
    study.optimize(lambda trial: trial["n"])
    assert sorted(trial["n"] for trial in study.list_trials()) == [1, 2, 3, 4, 5, 6]
    assert study.state == "succeeded"


def check_that_managed_studies_carry_on(client):
    for name in ("managed", "uploaded"):
        (study := client.get_study(name)).update(budget={"max_trials": 3})
        assert [trial.state for trial in study.wait().list_trials()] == ["succeeded"] * 3
