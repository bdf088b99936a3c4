"""Tests for the environment that `make lowest` makes. `make test` does not collect this file."""

import importlib
import pkgutil
import tomllib
from importlib import metadata

import httpx
import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests import rig
from tests.rig import cli, on_sqlite, spec

PYPROJECT = tomllib.loads((rig.ROOT / "pyproject.toml").read_text())
SPACE = {
    "x": {"type": "float", "min": 0.01, "max": 1, "scale": "log"},
    "n": {"type": "int", "min": 1, "max": 9},
    "kind": {"type": "categorical", "values": ["a", "b"]},
}


def test_each_library_is_at_its_floor():
    """Otherwise a floor that conflicts with another library would be passed over in silence."""
    project = PYPROJECT["project"]
    extras = project["optional-dependencies"]
    lines = project["dependencies"] + [line for extra in Requirement(*extras["all"]).extras for line in extras[extra]]
    floors = {}
    for requirement in map(Requirement, lines):
        (floor,) = (Version(each.version) for each in requirement.specifier if each.operator == ">=")
        floors[requirement.name] = max(floor, floors.get(requirement.name, floor))
    assert {name: Version(metadata.version(name)) for name in floors} == floors


def test_every_module_loads():
    programs = ("__main__", "configured_contract", "probe_program", "tunery_migrations.env")
    packages = [rig.ROOT / folder for folder in PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]
    names = [module.name for each in packages for module in pkgutil.walk_packages([str(each)], f"{each.name}.")]
    loaded = [importlib.import_module(name) for name in names if not name.endswith(programs)]
    assert len(loaded) > 400


@on_sqlite
@pytest.mark.parametrize(
    ("name", "settings"),
    [("gp", {}), ("tpe", {"startup_trials": 3}), ("nsga2", {"population": 3}), ("cmaes", {"population": 4})],
)
def test_an_algorithm_proposes_from_its_results(client, caplog, name, settings):
    algorithm, bounds = {"name": name, "settings": settings, "seed": 1}, [{"metric": "size", "max": 6}]
    space = {key: SPACE[key] for key in ("x", "n")} if name == "cmaes" else SPACE
    study = client.create_study(spec(parameters=space, algorithm=algorithm, constraints=bounds))
    for _ in range(14):
        trial = study.suggest()
        trial.complete({"loss": trial.parameters["x"] / trial.parameters["n"], "size": trial.parameters["n"]})
    assert study.best_trial().parameters["n"] <= 6
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_the_command_migrates_a_new_database_and_runs_a_study_with_a_config_file(tmp_path):
    (tmp_path / "config.toml").write_text("x = 0  # tuned\n")
    run = {"command": "sed 's/x = /loss=/' {{ trial.config }}", "config": "config.toml"}
    file = rig.write_study(tmp_path, spec(run=run, budget={"max_trials": 2}))
    assert "trials: 2 succeeded" in cli("run", file, forked=False).stdout


@on_sqlite
def test_the_dashboard_is_served(manager):
    with httpx.Client(base_url=manager.dashboard.links().url, trust_env=False, timeout=rig.PATIENCE) as browser:
        page, script = browser.get("/"), browser.get("/static/main.js")
    assert (page.status_code, script.status_code) == (200, 200)
    assert "static/main.js" in page.text
