"""W&B's sweep files as studies."""

import math
import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests import rig
from tunery import loader
from tunery.errors import InvalidArgumentError
from tunery.integrations import formats
from tunery.studyfile.layout import as_yaml
from tunery_server.studies.spec.definition import Definition

HEAD = {"program": "train.py", "method": "random", "metric": "{name: loss, goal: minimize}", "run_cap": "9"}


def write(path="sweep.yaml", **sections):
    """Each section is YAML text, on a line of its own. None leaves one out."""
    sections = HEAD | {"parameters": "{x: {min: 0.0, max: 1.0}}"} | sections
    Path(path).write_text("".join(f"{key}: {text}\n" for key, text in sections.items() if text is not None))
    return path


def converted(**sections):
    loaded = loader.load(write(**sections))
    Definition(loaded.spec)
    return loaded.converted


def parameter(text, **sections):
    return converted(parameters=f"{{x: {text}}}", **sections).study["parameters"]["x"]


def between(kind, low, high, **more):
    return {"type": kind, "min": low, "max": high, **more}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{min: 1, max: 5}", between("int", 1, 5)),
        ("{min: 1.0, max: 5.0}", between("float", 1, 5)),
        ("{min: 0, max: 0.5}", between("float", 0, 0.5)),
        ("{min: 1e-4, max: 1}", between("float", 0.0001, 1)),
        ("{distribution: uniform, min: 1, max: 5}", between("float", 1, 5)),
        ("{distribution: int_uniform, min: 1e3, max: 10_000}", between("int", 1000, 10_000)),
        ("{distribution: log_uniform_values, min: '1e-4', max: 1}", between("float", 0.0001, 1, scale="log")),
        ("{distribution: inv_log_uniform_values, min: 2, max: 8}", between("float", 2, 8, scale="log")),
        ("{distribution: log_uniform, min: -9, max: 0}", between("float", math.exp(-9), 1, scale="log")),
        ("{distribution: inv_log_uniform, min: 0, max: 2}", between("float", math.exp(-2), 1, scale="log")),
        ("{distribution: q_uniform, min: 3, max: 99, q: 8}", between("int", 0, 96, quantum=8)),
        ("{distribution: q_uniform, min: 0.1, max: 0.3, q: 0.1}", between("float", 0.1, 0.3, quantum=0.1)),
        ("{distribution: q_log_uniform, min: 0, max: 3}", between("int", 1, 20, quantum=1, scale="log")),
        ("{distribution: q_log_uniform_values, min: 2, max: 64, q: 8}", between("int", 8, 64, quantum=8, scale="log")),
        ("{distribution: normal}", {"type": "float", "mean": 0, "std": 1}),
        ("{distribution: q_normal, mu: 9, sigma: 2}", {"type": "int", "mean": 9, "std": 2, "quantum": 1}),
        ("{distribution: log_normal, mu: -3}", {"type": "float", "mean": -3, "std": 1, "scale": "log"}),
        ("{distribution: beta}", between("float", 0, 1)),
    ],
)
def test_a_distribution_keeps_its_range_and_type(text, expected):
    assert parameter(text) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "kind", "values"),
    [
        ("{values: [1e-3, 1e-4,1e-5, 1e6]}", "discrete", [0.00001, 0.0001, 0.001, 1_000_000]),
        ("{values: [yes, Off, 'no', ~, None, 1_000]}", "categorical", [True, False, "no", None, "None", 1000]),
        ("{value: [64, {drop: 1e-1}]}", "categorical", [[64, {"drop": 0.1}]]),
        ("{value: null}", "categorical", [None]),
        ("{values: [a, b, c], probabilities: [0.5, 0, 0.5]}", "categorical", ["a", "c"]),
    ],
)
def test_values_are_those_that_wandb_hands_out(text, kind, values):
    assert repr(parameter(text)) == repr({"type": kind, "values": values})


def test_a_grid_steps_from_min_and_leaves_out_max():
    text = "{distribution: q_uniform, min: 0.05, max: 0.35, q: 0.1}"
    assert parameter(text, method="grid") == between("float", 0.05, 0.25, step=0.1)


@pytest.mark.parametrize(
    ("sections", "warning"),
    [
        ({"parameters": "{x: {distribution: log_uniform, min: 1e-5, max: 0.1}}"}, "1.10517; if 1e-05 and 0.1 are"),
        ({"method": "bayes", "parameters": "{x: {values: [a, b], probabilities: [0.9, 0.1]}}"}, "x.probabilities"),
        ({"metric": "{name: accuracy}"}, "`accuracy` is minimized"),
        ({"metric": "{name: loss, goal: minimize, impute: best}"}, "metric.impute"),
        ({"run_cap": None}, "no `run_cap`"),
        ({"count": "3"}, "count: ignored"),
        ({"command": "[python, '--all=${args_json}']"}, "stays text"),
    ],
)
def test_what_may_surprise_is_named(sections, warning):
    (given,) = converted(**sections).warnings
    assert warning in given


@pytest.mark.parametrize(
    ("sections", "problem"),
    [
        ({"parameters": "{x: {min: 1, max: 10.0}}"}, ":5: parameters.x: .*whether the values are whole"),
        ({"parameters": "{x: {min: 1e2, max: 1e3}}"}, "whether the values are whole"),
        ({"parameters": "{x: {distribution: log_uniform, min: 32, max: 1024}}"}, "write `log_uniform_values`"),
        ({"parameters": "{x: {distribution: loguniform, min: 1, max: 2}}"}, "did you mean `log_uniform`"),
        ({"parameters": "{x: {distribution: q_log_uniform_values, min: 1e-4, max: 0.1}}"}, "x.q: .*every value is 0"),
        ({"parameters": "{x: {distribution: beta, a: 2}}"}, "no `beta`"),
        ({"parameters": "{x: {values: [a, b], probabilities: [0.9, 0.1]}}"}, "x.probabilities: .*equally often"),
        ({"parameters": "{x: {min: 1, max: 9, q: 2}}"}, "x.q: .*takes only `min`, `max`"),
        ({"parameters": "{x: {valeus: [1]}}"}, "did you mean `values`"),
        ({"parameters": "{x: {values: [010]}}"}, "octal"),
        ({"parameters": "{x: {value: 1:30}}"}, "base 60"),
        ({"parameters": "{x: 0.1}"}, "parameters.x: a parameter needs"),
        ({"parameters": None, "paramters": "{x: {value: 1}}"}, "did you mean `parameters`"),
        ({"method": "grid"}, "grid cannot list the values of `uniform`"),
        ({"method": "custom"}, ":2: method: `custom`"),
        ({"method": "bayes", "metric": None}, "metric: this is missing"),
        ({"metric": "{name: loss, goal: maximise}"}, ":3: metric.goal: .*`maximize`"),
        ({"job": "team/project/job"}, ":6: job: .*Launch"),
        ({"scheduler": "{engine: optuna, source: own.py}"}, "scheduler.source"),
        ({"budget": "{parallel: 2}"}, "budget: this is a study file's key"),
        ({"early_terminate": "{type: envelope}"}, "early_terminate.type"),
        ({"early_terminate": "{type: hyperband, max_iter: 9}"}, "both `max_iter` and `s`"),
        ({"early_terminate": "{type: hyperband, min_iter: 2, eta: 1.5}"}, "early_terminate.eta"),
        ({"command": "python train.py"}, "command: W&B takes only a list"),
        ({"command": "[python, '${arg}']"}, r"command\[1\]: .*did you mean `args`"),
        ({"command": "['${program}']", "program": None}, "program: this is missing"),
    ],
)
def test_what_cannot_be_carried_over_is_refused_by_name(sections, problem):
    with pytest.raises(InvalidArgumentError, match=problem):
        converted(**sections)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("min_iter: 3", {"reduction": 3, "min_reports": 3}),
        ("max_iter: 27, s: 2", {"reduction": 3, "min_reports": 3, "rungs": 2}),
        ("max_iter: 10, s: 9, eta: 2", {"reduction": 2, "min_reports": 1, "rungs": 3}),
        ("min_iter: 5, max_iter: 45", {"reduction": 3, "min_reports": 5, "rungs": 2}),
    ],
)
def test_hyperbands_bands_become_rungs(settings, expected):
    study = converted(early_terminate=f"{{type: hyperband, {settings}}}").study
    assert study["early_stopping"] == {"name": "asha", "settings": expected}


def test_the_sweeps_own_settings_are_kept():
    metric = "{name: val/acc, goal: maximize, target: 0.9}"
    study = converted(name="mine", description="Why.", project="'{{p}}'", entity="team", metric=metric).study
    assert (study["name"], study["description"], study["budget"]) == ("mine", "Why.", {"max_trials": 9})
    assert study["objective"] == {"metric": "val/acc", "goal": "maximize", "target": 0.9}
    env = Definition(loader.load(study).spec).launch.command.render({"x": 0.5}).env
    assert env == {"WANDB_PROJECT": "{{p}}", "WANDB_ENTITY": "team"}


PLAIN = "{lr: {min: 1.0e-6, max: 1.0e-5}, a.b: {values: [x, y z]}, n: {value: 3}}"
MIXED = """
  in: {values: [true, false]}
  num-layers: {values: [true, false, null, 2, [a, 1.5], "it's"]}
  opt.lr: {value: ''}
  opt: {parameters: {lr: {min: 0.0, max: 1.0}, inner: {parameters: {on: {value: true}}}}}
  two words: {value: 1}"""


@pytest.mark.parametrize("parameters", [PLAIN, MIXED])
def test_every_macro_gives_the_arguments_of_wandbs_agent(parameters):
    from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

    macros = ["args", "args_no_hyphens", "args_no_equals", "args_no_boolean_flags", "args_json"]
    macros += ["args_append_hydra", "args_override_hydra"]
    items = ["'${env}'", "'${interpreter}'", "'${program}'", "1e-4", "yes", "'--a b --c'", "'{{ x }}'"]
    command = f"[{', '.join(items + [repr(f'${{{macro}}}') for macro in macros])}]"
    definition = Definition(loader.load(write(parameters=parameters, command=command)).spec)
    for seed in range(20):
        config = dict(point := definition.space.draw(random.Random(seed)))
        if parameters == MIXED:
            config["opt"] = {"inner": {"on": config.pop("opt.inner.on")}, "lr": config.pop("opt.lr-2")}
            config["two words"] = config.pop("two_words")
        given = create_sweep_command_args({"args": {key: {"value": config[key]} for key in sorted(config)}})
        expected = ["python", "train.py", "1e-4", "True", "--a b --c", "{{ x }}"]
        expected += [word for macro in macros for word in given[macro]]
        assert list(definition.launch.command.render(point).argv) == expected


def test_a_variable_is_read_where_the_trial_runs():
    Path("train.py").write_text("import os, sys; print([os.environ['A'], *sys.argv[1:]])")
    items = ["${env}", "A=a b", sys.executable, "${program}", "--in=${envvar:SET}/$x", "${envvar:UNSET}"]
    items.append("${args_no_boolean_flags}")
    path = write(command=str(items), parameters="{x: {values: [true, false]}, y: {value: '$(a) b'}}")
    command = Definition(loader.load(path).spec).launch.command.render({"x": False, "y": "$(a) b"})
    env = command.env | {"SET": "c d", "PATH": "/bin"}
    printed = subprocess.run(command.argv, env=env, capture_output=True, text=True, check=True).stdout
    assert printed.strip() == str(["a b", "--in=c d/$x", "UNSET", "--y=$(a) b"])


def test_trials_run_in_the_folder_that_has_the_script(tmp_path):
    rig.write_files(tmp_path, {"train.py": "", "configs/notes": ""})
    assert loader.load(write(tmp_path / "configs/sweep.yaml")).spec.run.directory == str(tmp_path.resolve())
    Path("train.py").touch()
    assert loader.load(tmp_path / "configs/sweep.yaml").spec.run.directory == str(Path.cwd())


def test_a_sweep_with_no_program_is_for_clients():
    found = converted(program=None)
    assert "run" not in found.study
    assert "no `program`" in found.obstacle.problem


@pytest.mark.parametrize(
    "slip",
    [
        {"objective": None, "metric": {"name": "loss"}},
        {"objective": None, "algorithm": None, "metric": "loss", "method": "random"},
        {"command": ["python"], "program": "train.py"},
        {"parameters": {"x": {"distribution": "uniform", "min": 0, "max": 1}}, "algorithm": None, "method": "random"},
        {"parameters": None, "paramters": {}, "command": ["python"], "metric": "loss"},
    ],
)
def test_a_study_file_with_a_slip_is_no_sweep(slip):
    study = {key: value for key, value in (rig.spec() | slip).items() if value is not None}
    assert formats.format_of(study) is None


def test_convert_prints_a_study_file_that_means_the_same():
    path = write(parameters=MIXED, early_terminate="{type: hyperband, min_iter: 3}")
    Path("study.yaml").write_text(as_yaml(loader.load(path).converted.study))
    assert loader.load("study.yaml").spec == loader.load(path).spec
