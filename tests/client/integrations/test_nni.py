"""NNI's files as studies, and its scripts as trials."""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests import rig
from tunery import loader
from tunery.errors import InvalidArgumentError
from tunery_server.config import parse_config
from tunery_server.execution.jobs import nni_shim
from tunery_server.studies.spec.definition import Definition

pytestmark = pytest.mark.usefixtures("migrated_home")

SAMPLES = Path(os.environ.get("TUNERY_TEST_SAMPLES") or rig.ROOT.parent / "shared" / "samples") / "nni"
BASE = {
    "searchSpace": {"x": {"_type": "uniform", "_value": [0, 1]}},
    "trialCommand": "python3 train.py",
    "tuner": {"name": "Random"},
    "trainingService": {"platform": "local"},
}


def of(kind, *values):
    return {"_type": kind, "_value": list(values)}


def converted(source):
    loaded = loader.load(source)
    Definition(loaded.spec)
    return loaded.converted


def expected_parameters(space, prefix="", when=None):
    """By NNI's reference, for the types that its examples use."""
    for name, entry in space.items():
        values, more = entry["_value"], {"when": when} if when else {}
        if entry["_type"] == "choice" and isinstance(values[0], dict) and "_name" in values[0]:
            yield name, {"values": [option["_name"] for option in values]}
            for option in values:
                inner = {key: option[key] for key in option if key != "_name"}
                yield from expected_parameters(inner, f"{name}.{option['_name']}.", {name: [option["_name"]]})
        elif entry["_type"] == "choice":
            yield prefix + name, {"values": values} | more
        else:
            scale = {"uniform": {}, "randint": {"max": values[1] - 1}, "loguniform": {"scale": "log"}}[entry["_type"]]
            yield prefix + name, {"min": values[0], "max": values[1]} | scale | more


def untyped(study):
    return {name: {k: v for k, v in each.items() if k != "type"} for name, each in study["parameters"].items()}


def test_every_sample_keeps_its_space_goal_and_budget():
    if not (files := sorted(SAMPLES.glob("**/config*.yml"))):
        rig.missing("no NNI files: set TUNERY_TEST_SAMPLES to a folder that has some under nni/")
    read = YAML(typ="safe").load
    for file in files:
        config = read(file)
        if config.get("useAnnotation"):
            with pytest.raises(InvalidArgumentError, match="annotations"):
                converted(file)
            continue
        study = converted(file).study
        space = config.get("searchSpace") or read(file.parent / config.get("searchSpaceFile", "search_space.json"))
        arguments = (config.get("tuner") or config["advisor"]).get("classArgs", {})
        most = arguments.get("R") or arguments.get("max_budget")
        resource = {"TRIAL_BUDGET": {"min": 1, "max": most}} if most else {}
        assert untyped(study) == dict(expected_parameters(space)) | resource, file
        assert study["objective"]["goal"] == arguments.get("optimize_mode", "maximize")
        assert [study["budget"].get(key) for key in ("max_trials", "parallel", "max_duration")] == [
            config.get("maxTrialNumber", config.get("maxTrialNum")),
            config["trialConcurrency"],
            config.get("maxExperimentDuration", config.get("maxExecDuration")),
        ]
        assert ("early_stopping" in study) == ("assessor" in config)
    for file in SAMPLES.glob("*/space-syntax/*"):
        assert untyped(converted(file).study) == dict(expected_parameters(read(file)))
    every = SAMPLES / "v2.10/space-all-types/search_space.json"
    with pytest.raises(InvalidArgumentError, match=r"search_space.json:\d+.*randint_fail_equal"):
        converted(every)
    space = {name: entry for name, entry in read(every).items() if name != "randint_fail_equal"}
    found = untyped(converted(space).study)
    assert found["quniform_clip_2"] == {"min": -5.5, "max": -0.5, "quantum": 6}
    assert found["qlognormal_ok"] == {"mean": -1.5, "std": 5, "quantum": 0.1, "scale": "log"}
    assert found["choice_mixed"] == {"values": [0.3, "cat", 1, None]}


@pytest.mark.parametrize(
    ("tuner", "goal", "algorithm"),
    [
        ({"name": "TPE"}, "minimize", "tpe"),
        ({"name": "Anneal"}, "minimize", "tpe"),
        ({"builtinTunerName": "MetisTuner"}, "maximize", "gp"),
        ({"name": "GridSearch"}, "maximize", "sobol"),
        ({"name": "random", "class_args": {"seed": 0}}, "maximize", {"name": "random", "seed": 0}),
        ({"name": "Evolution"}, "maximize", {"name": "nsga2", "settings": {"population": 32}}),
        ({"className": "mine.Tuner", "classArgs": {"optimize_mode": "Minimize"}}, "minimize", "auto"),
    ],
)
def test_a_tuner_has_nnis_defaults(tuner, goal, algorithm):
    study = converted(BASE | {"tuner": tuner}).study
    assert (study["objective"]["goal"], study["algorithm"]) == (goal, algorithm)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"tuner": {"name": "NetworkMorphism"}, "searchSpace": None}, "NAS"),
        ({"searchSpace": {"cell": {"_type": "mutable_layer", "_value": {}}}}, "`mutable_layer` is neural"),
        ({"searchSpace": {"x": of("unifrom", 0, 1)}}, "did you mean `uniform`"),
        ({"searchSpace": {"x": of("quniform", 0, 1)}}, r"takes 3 finite numbers: \[low, high, q\]"),
        ({"searchSpace": None, "searchSpaceFile": "absent.json"}, "there is no file"),
        ({"maxTrialNumbr": 5}, "did you mean `maxTrialNumber`"),
        ({"maxTrialNumber": 5, "max_trial_number": 6}, "same key"),
        ({"maxExperimentDuration": "soon"}, "maxExperimentDuration"),
        ({"tuner": {"name": "TPE", "classArgs": {"optimise_mode": "maximize"}}}, "did you mean `optimize_mode`"),
        ({"trainingService": {"platform": "remote"}}, "`machineList` is missing"),
    ],
)
def test_what_cannot_be_kept_is_refused_by_name(change, problem):
    with pytest.raises(InvalidArgumentError, match=problem):
        converted(BASE | change)


def test_a_file_is_read_as_nni_reads_it(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/space.yml").write_text("flag: {_type: choice, _value: [yes, no, 'on', 1_000]}")
    text = "Search_Space_File: .\\in\\space.yml\nuseAnnotation: no\ntrial_command: a\nnniManagerIp: {your_ip}\n"
    text += "maxExecDuration: 99999d\ntuner: {name: TPE}\ntraining_service: {platform: local}\n"
    (tmp_path / "config.yml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    study = converted(tmp_path / "config.yml").study
    assert repr(study["parameters"]["flag"]["values"]) == repr([True, False, "on", 1000])
    assert (study["name"], study["budget"]) == (tmp_path.name, {"parallel": 1})


def test_services_become_workers_with_no_secret():
    machine = {"host": "gpu1", "user": "me", "password": "hush", "sshPassphrase": "hush", "gpuIndices": "0,2"}
    pai = {"host": "https://me:hush@pai.example.com", "token": "hush", "trialMemorySize": "8GB", "dockerImage": "mine"}
    azure = {"subscriptionId": "s", "resourceGroup": "g", "workspaceName": "w", "computeTarget": "c"}
    services = [
        {"platform": "local"},
        {"platform": "remote", "machineList": [machine | {"pythonPath": "/opt/my env"}], "trialCommand": "other"},
        {"platform": "openpai", **pai},
        {"platform": "aml", **azure},
        {"platform": "dlc", "image": "mine", "accessKeySecret": "hush"},
    ]
    storage = {"storageType": "AzureBlob", "storageAccountKey": "hush", "remoteMountPoint": "/mnt"}
    result = converted(BASE | {"trainingService": services, "sharedStorage": storage})
    assert "hush" not in repr([result.study, result.warnings, result.workers])
    assert "`trainingService[1].machineList[0].password`" in result.warnings[-1]
    workers, run = parse_config({"workers": result.workers}).workers, result.study["run"]
    assert run["workers"] == list(workers) == ["local", "ssh", "openpai", "azureml", "kubernetes"]
    assert result.workers["ssh"]["hosts"] == [{"host": "gpu1", "user": "me", "gpus": [0, 2]}]
    assert result.workers["openpai"]["url"] == "https://pai.example.com"
    assert run["overrides"]["ssh"] == {"command": "other", "setup": ["export PATH='/opt/my env':\"$PATH\""]}
    assert run["overrides"]["openpai"] == {"image": "mine", "resources": {"memory": "8Gi"}}


@pytest.mark.parametrize(
    ("operator", "role", "variable", "values"),
    [
        ("pytorch-operator", "master", "RANK", ["0", "2"]),
        (
            "tf-operator",
            "ps",
            "TF_CONFIG",
            [json.dumps({"cluster": {"ps": [], "worker": []}, "task": {"type": role}}) for role in ("ps", "worker")],
        ),
    ],
)
def test_each_role_keeps_its_command(operator, role, variable, values):
    roles = {role: {"command": "echo first", "memorySize": 512}, "worker": {"replicas": 2, "command": "echo second"}}
    storage = {"storageType": "nfs", "server": "nfs.example.com", "path": "/export"}
    result = converted(
        BASE | {"trainingService": {"platform": "kubeflow", "operator": operator, "storage": storage, **roles}}
    )
    parse_config({"workers": result.workers})
    run = result.study["run"]
    assert run["replicas"] == {role: {"count": 1, "resources": {"memory": "512Mi"}}, "worker": {"count": 2}}
    printed = [subprocess.check_output(["/bin/sh", "-c", run["command"]], env={variable: each}) for each in values]
    assert printed == [b"first\n", b"second\n"]


def with_module(folder, script, **env):
    (folder / "nni").mkdir(exist_ok=True)
    shutil.copy(nni_shim.__file__, folder / "nni/__init__.py")
    return subprocess.run([sys.executable, "-Sc", script], cwd=folder, env=env, capture_output=True, text=True)


def test_the_module_gives_the_program_nnis_shape(tmp_path):
    deep = of("choice", {"_name": "l2", "weight": of("choice", 0.5)})
    space = {
        "a b": of("choice", [1, 2]),
        "a_b": of("randint", 3, 4),
        "layer": of("choice", {"_name": "conv", "stride": 1, "penalty": deep}, {"_name": "none"}),
        "twins": of("choice", {"_name": "same", "k": of("choice", 1)}, {"_name": "same", "k": of("choice", 2)}, None),
    }
    loaded = loader.load(BASE | {"searchSpace": space})
    ours = Definition(loaded.spec).space
    points = [json.dumps(ours.point_at(index)) for index in range(ours.size)]
    script = f"import nni, os\nfor p in {points}: os.environ['TUNERY_PARAMETERS'] = p; print(nni.get_next_parameter())"
    printed = with_module(tmp_path, script, **loaded.spec.run.env).stdout.splitlines()
    assert list(map(ast.literal_eval, printed)) == [
        {"a b": [1, 2], "a_b": 3, "layer": layer, "twins": twins}
        for layer in ({"_name": "conv", "stride": 1, "penalty": {"_name": "l2", "weight": 0.5}}, {"_name": "none"})
        for twins in ({"_name": "same", "k": 1}, {"_name": "same", "k": 2}, None)
    ]


def test_the_module_names_what_it_lacks(tmp_path):
    ast.parse(Path(nni_shim.__file__).read_text(), feature_version=(3, 6))
    for script in ("import nni.nas.pytorch", "from nni import Experiment", "import nni; nni.trace"):
        assert "is not in tunery's stand-in" in with_module(tmp_path, script).stderr
    script = "from nni.trial import report_final_result as report; report({'loss': 1})"
    assert "under 'default'" in with_module(tmp_path, script).stderr


def run_trials(folder, script, **config):
    (folder / "train.py").write_text(script)
    return trials_of(rig.write_study(folder, BASE | {"experimentName": "s"} | config), "s")


def trials_of(file, name):
    rig.cli("run", file)
    return rig.cli_json("trials", name)


def test_the_example_runs():
    trials = trials_of(rig.ROOT / "examples/nni/config.yml", "nni-descent")
    assert len(trials) == 12
    assert {trial["state"] for trial in trials} <= {"succeeded", "stopped"}
    best = min(trials, key=lambda trial: trial["metrics"]["default"])
    assert best["metrics"]["slope"] == pytest.approx(3, abs=1)


def test_intermediate_results_stop_a_trial_and_the_final_one_is_its_result(tmp_path):
    script = """
import nni, sys, time
assert sys.argv[1:] == ["{{ x }}", "{% endraw %} {{{", "a\\\\b", "0"], sys.argv
given = nni.get_next_parameter()
print("default=99", file=sys.stderr)
nni.report_intermediate_result({"default": given["early"], "note": "text", "order": nni.get_sequence_id()})
time.sleep(0 if given["early"] else 100)
nni.report_final_result(given["final"])
nni.report_intermediate_result(99)
time.sleep(given["final"] == 2)
"""
    points = [{"early": early, "final": final} for early, final in [(1, 10), (1, 11), (1, 12), (1, 2), (0, 0)]]
    trials = run_trials(
        tmp_path,
        script,
        searchSpace={"combine_params": of("choice", *points)},
        trialCommand="""source /dev/null && python3 train.py '{{ x }}' "{% endraw %} {{{" 'a\\b' ${#UNSET} >out""",
        tuner={"name": "BatchTuner"},
        assessor={"name": "Medianstop", "classArgs": {"start_step": 1}},
    )
    assert [(trial["state"], trial["metrics"]["default"], trial["metrics"]["order"]) for trial in trials] == [
        *(("succeeded", final, order) for order, final in enumerate((10, 11, 12, 2))),
        ("stopped", 0, 4),
    ]


def test_a_member_of_a_population_loads_its_parents_checkpoint(tmp_path):
    script = """
import nni, os, pathlib
given = nni.get_next_parameter()
load, save = (pathlib.Path(given[name + "_checkpoint_dir"]) for name in ("load", "save"))
rounds = int((load / "model").read_text()) + 1 if load.exists() else 1
os.makedirs(save)
(save / "model").write_text(str(rounds))
nni.report_final_result({"default": rounds, "kept": len(list(save.parent.glob("checkpoint-*")))})
"""
    trials = run_trials(tmp_path, script, maxTrialNumber=5, tuner={"name": "PBT", "classArgs": {"population_size": 2}})
    found = [(trial["metrics"]["default"], trial["metrics"]["kept"]) for trial in trials]
    assert found == [(1, 1), (1, 1), (2, 2), (2, 2), (3, 2)]
