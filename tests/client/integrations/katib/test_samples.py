"""Katib's own examples, against figures that are read from them apart from the converter."""

import os
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests import rig
from tunery import loader
from tunery.errors import InvalidArgumentError
from tunery.studyfile.layout import as_yaml
from tunery.studyfile.writer import to_dict
from tunery_server.studies.spec.definition import Definition

SAMPLES = Path(os.environ.get("TUNERY_TEST_SAMPLES") or rig.ROOT.parent / "shared" / "samples")
REFUSED = {
    "darts-cpu.yaml": "darts-cpu.yaml:32: spec.nasConfig: architecture search",
    "enas-gpu.yaml": "architecture search",
    "nasjob-example-RL.yaml": "architecture search",
    "invalid-experiment.yaml": ":14: spec.algorithm.algorithmName: `invalid-algorithm` is none of",
    "invalid-studyjob.yaml": ":15: spec.requestcount: expected a number",
}
OLD_BUDGETS = {
    "v1alpha1/random-example.yaml": (12, 3),
    "v1alpha1/tfjob-example.yaml": (12, 3),
    "v1alpha1/bayseopt-example.yaml": (30, 3),
    "v1alpha1/grid-example.yaml": (4, 4),
    "v1alpha1/hypb-example.yaml": (9 + 3 + 1 + 5 + 1 + 3, 9),
    "first-studyconfig/random.yml": (2, 2),
    "first-studyconfig/random-pv.yml": (2, 2),
    "first-studyconfig/grid.yml": (18, 6),
    "first-studyconfig/hyperband.yml": (9 + 3 + 1 + 5 + 1 + 3, 9),
    "v0.1.2-client/study-config.yml": (None, 1),
}
# Where Katib's algorithm does not draw from the range that is written.
SET_BY_THE_ALGORITHM = {
    "hp-tuning/hyperband.yaml": {"num-epochs": (1, 2)},
    "v0.10/hyperband-example.yaml": {"num-epochs": (1, 9)},
    "v1alpha1/hypb-example.yaml": {"--num-epochs": (1, 9)},
    "first-studyconfig/hyperband.yml": {"--num-epochs": (1, 20)},
    "v1alpha1/grid-example.yaml": {"--lr": [0.01, 0.0167, 0.0233, 0.03], "--num-layers": [2], "--optimizer": ["sgd"]},
    "first-studyconfig/grid.yml": {
        "--lr": [0.03, 0.07],
        "--lr-factor": [0.05, 0.125, 0.2],
        "--max-random-h": [26, 36, 46],
    },
}


def experiments(folder):
    if not (files := sorted((SAMPLES / folder).glob("*/*.y*ml"))):
        rig.missing(f"no Katib files: set TUNERY_TEST_SAMPLES to a folder that has some under {folder}/")
    for file in files:
        if "ConfigMap" in file.name or file.name.endswith((".configmap.yaml", "n-config.yml", "worker-config.yml")):
            continue
        if file.name in REFUSED:
            with pytest.raises(InvalidArgumentError, match=REFUSED[file.name]):
                loader.load(file)
        else:
            yield f"{file.parent.name}/{file.name}", file, YAML(typ="safe").load(file)


def checked(name, file, parameters, space_key, tmp_path):
    """The study's normal form, once its space is seen to be the source's and its printed form to be the same."""
    loaded = loader.load(file)
    (tmp_path / "study.yaml").write_text(as_yaml(loaded.converted.study))
    assert loader.load(tmp_path / "study.yaml").spec == loaded.spec, name
    study = to_dict(Definition(loaded.spec).spec)
    expected = {
        each["name"]: space.get("list") or (float(space["min"]), float(space["max"]))
        for each in parameters
        for space in [each[space_key]]
    }
    found = {key: each.get("values") or (each["min"], each["max"]) for key, each in study["parameters"].items()}
    assert found == expected | SET_BY_THE_ALGORITHM.get(name, {}), name
    return study


def test_every_experiment_keeps_its_space_goal_and_budget(tmp_path):
    without_run = []
    for name, file, source in experiments("katib"):
        spec = source["spec"]
        study = checked(name, file, spec["parameters"], "feasibleSpace", tmp_path)
        for each in spec["parameters"]:
            own, space = study["parameters"][each["name"]], each["feasibleSpace"]
            distribution = space.get("distribution", "")
            assert own["type"] == each["parameterType"].replace("double", "float"), name
            assert (own.get("scale") == "log") == distribution.startswith("log"), name
            assert ("mean" in own) == distribution.lower().endswith("normal"), name
            assert own.get("step", own.get("quantum", 0)) == float(space.get("step", 0)), name
        given = spec["objective"]
        objective = {"metric": given["objectiveMetricName"], "goal": given["type"], "target": given["goal"]}
        is_latest = {"name": objective["metric"], "value": "latest"} in given.get("metricStrategies", [])
        assert study["objectives"] == [objective | {"use": "last" if is_latest else "best"}], name
        counts = [spec[f"{each}TrialCount"] for each in ("max", "parallel", "maxFailed")]
        assert [study["budget"][each] for each in ("max_trials", "parallel", "max_failed")] == counts, name
        assert study["algorithm"]["name"] == spec["algorithm"]["algorithmName"], name
        assert "trialParameters" not in str(study), name
        without_run += [] if "run" in study else [name]
    # Its ConfigMap wants a `momentum` that it does not have, so Katib could not run it either.
    assert without_run == ["trial-template/trial-configmap-source.yaml"]


def test_every_study_job_and_study_config_does_too(tmp_path):
    budgets = {}
    for name, file, source in experiments("studyjob"):
        spec = source.get("spec", source)
        parameters = spec["parameterconfigs"] if "spec" in source else spec["parameterconfigs"]["configs"]
        study = checked(name, file, parameters, "feasible", tmp_path)
        (objective,) = study["objectives"]
        assert spec["optimizationtype"] in (2, "maximize")
        assert (objective["metric"], objective["goal"]) == (spec["objectivevaluename"], "maximize"), name
        assert objective.get("target") == spec.get("optimizationgoal"), name
        for each in parameters:
            assert f'{each["name"]}={{{{ trial.parameters["{each["name"]}"] }}}}' in str(study["run"]), name
        budgets[name] = study["budget"].get("max_trials"), study["budget"]["parallel"]
    assert budgets == OLD_BUDGETS
