import json
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from google.protobuf.field_mask_pb2 import FieldMask

from tunery.errors import InvalidArgumentError
from tunery.loader import load, read_changes, read_run
from tunery.studyfile.writer import to_dict
from tunery.v1 import spec_pb2
from tunery.values import canonical

STUDY = """\
name: digits
objective:
  metric: accuracy
  goal: Maximize
parameters:
  model.lr:
    type: float
    min: 1e-5
    max: 1
  momentum:
    type: float
    when:
      optimizer: sgd
algorithm: tpe
early_stopping: median
budget: {max_trials: 50, max_duration: 2h}
run:
  workers: lab
  command: python train.py --lr={{ model.lr }}
metrics: push
"""


@pytest.fixture
def read(tmp_path):
    def read(text, name="study.yaml"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return load(tmp_path / name)

    return read


def test_reads_a_file_into_the_proto(read, tmp_path):
    file = read(STUDY)
    assert file.source == str(tmp_path.resolve())
    assert file.spec == spec_pb2.StudySpec(
        name="digits",
        objectives=[{"metric": "accuracy", "goal": spec_pb2.GOAL_MAXIMIZE}],
        parameters={
            "model.lr": {"type": "PARAMETER_TYPE_FLOAT", "min": {"float_value": 1e-5}, "max": {"int_value": 1}},
            "momentum": {"type": "PARAMETER_TYPE_FLOAT", "when": {"optimizer": {"values": [{"string_value": "sgd"}]}}},
        },
        algorithm={"name": "tpe"},
        early_stopping={"name": "median"},
        budget={"max_trials": 50, "max_duration": {"seconds": 7200}},
        run={"workers": ["lab"], "shell_command": "python train.py --lr={{ model.lr }}", "directory": file.source},
        metrics={"source": spec_pb2.METRICS_SOURCE_PUSH},
    )


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("name: 2024", {"name": "2024"}),
        ("name: 1.10", {"name": "1.10"}),
        ("{name: a, run: null, budget: , early_stopping: null}", {"name": "a"}),
        ("objectives: {goal: MINIMISE, target: '1e-3'}", {"objectives": [{"goal": "minimize", "target": 0.001}]}),
        ("objective: [{goal: max, use: Best}]", {"objectives": [{"goal": "maximize", "use": "best"}]}),
        ("algorithm: TPE", {"algorithm": {"name": "tpe"}}),
        ("algorithm: {seed: 0, settings: {a: null}}", {"algorithm": {"seed": 0, "settings": {"a": None}}}),
        *[(f"early_stopping: {word}", {"early_stopping": {"name": "none"}}) for word in ("None", "False", "off")],
        *[(f"budget: {{max_trials: {n}}}", {"budget": {"max_trials": 1000}}) for n in ("1e3", "'1000'", "1_000")],
        ("early_stopping: Auto", {"early_stopping": {"name": "auto"}}),
        ("repeats: Auto", {"repeats": "auto"}),
        ("repeats: '3'", {"repeats": 3}),
        ("metrics: {patterns: 'a(?P<b>.)'}", {"metrics": {"patterns": ["a(?P<b>.)"]}}),
    ],
)
def test_spellings_of_sections(read, text, normal):
    assert canonical(to_dict(read(text).spec)) == canonical(normal)


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("{type: Integer, min: '1', max: 1_000}", {"type": "int", "min": 1, "max": 1000}),
        ("{type: double, min: \u22121.5, max: 1.000}", {"type": "float", "min": -1.5, "max": 1.0}),
        ("{values: ['1e-5', 3.10, 1_000], type: discrete}", {"type": "discrete", "values": [1e-5, 3.1, 1000]}),
        ("{values: [1, 1.0, '1', true, no, '007', null]}", {"values": [1, 1.0, "1", True, "no", "007", None]}),
        ("{values: [0.10, '3.10', 2024-01-01]}", {"values": [0.1, "3.10", "2024-01-01"]}),
        ("{values: [[64, 64], {a: 1}]}", {"values": [[64, 64], {"a": 1}]}),
        ("{when: {a: true, b: null, c: [[1]]}}", {"when": {"a": [True], "b": [None], "c": [[1]]}}),
        ("{when: [{a: 1}, {b: [2, 3], c: x}]}", {"when": [{"a": [1]}, {"b": [2, 3], "c": ["x"]}]}),
        *[(f"{{type: float, default: {n}}}", {"type": "float", "default": 0.0003}) for n in ("3e-4", "'3e-4'")],
        ("{type: discrete, default: 3.10}", {"type": "discrete", "default": 3.1}),
        ("{type: categorical, default: '1'}", {"type": "categorical", "default": "1"}),
        ("{values: [1, null], default: null}", {"values": [1, None], "default": None}),
        ("{values: [1, 2], default: null}", {"values": [1, 2]}),
    ],
)
def test_spellings_of_a_parameter(read, text, normal):
    assert canonical(to_dict(read(f"parameters:\n  x: {text}").spec)["parameters"]["x"]) == canonical(normal)


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("command: [a, 007, 1e-5, 3.10, True, null, '']", ["a", "007", "1e-5", "3.10", "True", "null", ""]),
        ("command: true", "true"),
        ("env: {A: 0.10, B: FALSE, C: ''}", {"A": "0.10", "B": "FALSE", "C": ""}),
        ("env: {<<: {A: &n 010}, B: *n}", {"A": "010", "B": "010"}),
        ("secrets: HF_TOKEN", ["HF_TOKEN"]),
        ("timeout: 90", "1m30s"),
        ("resources: {cpu: 500m, memory: 1.5Gi, gpu: 0}", {"cpu": 0.5, "memory": "1536Mi", "gpu": 0}),
        ("resources: {cpu: '2', memory: 16 GB}", {"cpu": 2.0, "memory": "16G"}),
        ("resources: {memory: 512mib}", {"memory": "512Mi"}),
        ("resources: {memory: 4294967296}", {"memory": "4Gi"}),
    ],
)
def test_spellings_of_run(read, text, normal):
    assert canonical(to_dict(read(f"run:\n  {text}").spec)["run"][text.partition(":")[0]]) == canonical(normal)


def test_a_number_in_json_is_never_taken_for_text(read):
    spec = read('{"parameters": {"x": {"values": [1,2, 1.50]}}}', "study.json").spec
    assert to_dict(spec)["parameters"]["x"]["values"] == [1, 2, 1.5]


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("name: a\nbudget:\n  max_trails: 5", 3, "budget.max_trails: unknown key; did you mean `max_trials`?"),
        ("budget:\nmax_trials: 5", 2, "max_trials: unknown key here, but valid under `budget`, so check its indent"),
        ("run:\n  gpu: 1", 2, "valid under `run.resources`"),
        ("run:\n  budget: {}", 2, "valid at the top level"),
        ("run:\n  directory_digest: a", 2, "run.directory_digest: unknown key"),
        ("run:\n  shell_command: a", 2, "did you mean `command`?"),
        ("objective: {}\nobjectives: []", 2, "not both"),
        ("objective: accuracy", 1, "objective: expected a mapping such as {metric"),
        ("objective:\n  goal: maxmize", 2, "objective.goal: 'maxmize' is not known here; did you mean `maximize`?"),
        ("objective:\n  goal: unspecified", 2, "choose from maximize, minimize"),
        ("objective:\n  target: .nan", 2, "finite"),
        ("metrics: psh", 1, "metrics: 'psh' is not known here; did you mean `push`?"),
        ("early_stopping: true", 1, "expected a name, or a mapping"),
        ("budget: {max_trials: 3e9}", 1, "out of range"),
        ("budget: {max_trials: 2.5}", 1, "whole number"),
        ("budget: {max_trials: true}", 1, "expected a number, but found true"),
        ("budget: {max_trials: 1.000}", 1, "could be 1 or 1000"),
        ("budget:\n  max_trials:5", 1, "space after each colon"),
        ("budget: {max_duration: soon}", 1, "budget.max_duration: 'soon' is not a duration"),
        ("parameters:\n- name: x", 1, "no `-`"),
        ("parameters:\n  x:\n  type: int", 2, "indented further"),
        ("parameters:\n  x: [1, 2]", 2, "type: categorical"),
        ("parameters:\n  a.b:\n    min: 0,5", 3, "parameters[\"a.b\"].min: expected a number, but found '0,5'; write"),
        ("parameters:\n  x: {min: 10**-5}", 2, "the value itself"),
        ("parameters:\n  x: {max: 99999999999999999999}", 2, "out of range"),
        ("parameters:\n  x: {type: int, max: 2.000}", 2, "could be 2 or 2000"),
        ("parameters:\n  x:\n    values: a, b", 3, "expected a list"),
        ("parameters:\n  x: {type: discrete, values: [1, a]}", 2, "use `type: categorical`"),
        ("parameters:\n  x: {type: discrete, values: [1,000]}", 2, "leading zero"),
        ("parameters:\n  x: {values: [.inf]}", 2, "finite"),
        ("parameters:\n  x:\n    values:\n    - a\n    -\n", 5, "no value here"),
        *[
            (f"parameters:\n  x:\n    values:\n    - a\n    - {typed}", 5, f'write the text as "{typed}"')
            for typed in ("007", "1_000", "3.10", "0,5", "0x1F", "\u22121")
        ],
        ("repeats: off", 1, "repeats: expected `auto` or a whole number of seeds, but found 'off'; for no repeats"),
        ("parameters:\n  x: {when: []}", 2, "parameters.x.when: this list is empty"),
        ("parameters:\n  x: {when: [sgd]}", 2, "parameters.x.when[0]: expected `name: value` entries"),
        ("parameters:\n  x: {when_any: [{a: 1}]}", 2, "parameters.x.when_any: unknown key"),
        ("parameters:\n  x: {when: {python: 3.10}}", 2, "parameters.x.when.python: 3.10 could be text or a number"),
        ("run:\n  command:\n  - echo a: b", 3, "run.command[0]: expected text, but found a mapping"),
        ("run:\n  env:\n    A:", 3, 'write "" for empty text'),
        ("run:\n  resources: {memory: 4}", 2, "write 4Gi or 4Mi"),
        ("run:\n  resources: {memory: lots}", 2, "such as 4Gi"),
        ("run:\n  resources: {memory: 1e999Gi}", 2, "too large"),
        ('run:\n  directory: "a\\0"', 2, "NUL"),
        ("- a", 1, "expected a mapping"),
    ],
)
def test_refuses_a_wrong_shape_with_its_line_and_the_fix(read, text, line, message):
    with pytest.raises(InvalidArgumentError) as caught:
        read(text)
    assert caught.value.place.endswith(f"study.yaml:{line}")
    assert message in str(caught.value)


def test_an_error_in_env_does_not_show_its_values(read):
    for text in ("env: TOKEN=hunter2", "env: [TOKEN=hunter2]", "env: {TOKEN=hunter2}", "env: {TOKEN:hunter2}"):
        with pytest.raises(InvalidArgumentError, match=r"run\.env") as caught:
            read(f"run:\n  {text}")
        assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("in_proto", "in_file", "line"),
    [
        ("objectives", "objective", 2),
        ("objectives[0].goal", "objective.goal", 4),
        ("objectives[0].target", "objective.target", 2),
        ('parameters["model.lr"].min', 'parameters["model.lr"].min', 8),
        ("parameters.momentum.when.optimizer.values[0]", "parameters.momentum.when.optimizer", 13),
        ("algorithm.name", "algorithm", 14),
        ("run.workers[0]", "run.workers", 18),
        ("run.shell_command", "run.command", 19),
        ("metrics.source", "metrics", 20),
    ],
)
def test_locates_the_managers_errors_in_the_files_spelling(read, tmp_path, in_proto, in_file, line):
    error = read(STUDY).locate(InvalidArgumentError("wrong", in_proto))
    assert str(error) == f"{tmp_path / 'study.yaml'}:{line}: {in_file}: wrong"


def test_locates_an_error_in_one_of_several_alternatives(read, tmp_path):
    file = read("parameters:\n  r:\n    when:\n      - p: 7\n      - q: [1]\n")
    error = file.locate(InvalidArgumentError("wrong", "parameters.r.when_any[1].when.q"))
    assert str(error) == f"{tmp_path / 'study.yaml'}:5: parameters.r.when[1].q: wrong"


def test_a_dict_has_a_spelling_but_no_place():
    file = load({"objective": {"metric": "a"}})
    assert file.source == ""
    assert str(file.locate(InvalidArgumentError("wrong", "objectives[0].goal"))) == "objective.goal: wrong"


def test_a_dict_may_hold_pythons_and_numpys_own_types():
    study = {
        "parameters": {
            "a": {"type": "int", "min": np.int64(1), "max": "1e2"},
            "b": {"type": "discrete", "values": np.array([0.5, 1.5])},
            "c": {"values": (range(2), Path("x"), np.True_, np.str_("s"))},
        },
        "budget": {"max_trials": np.int32(5), "max_duration": timedelta(minutes=90)},
        "run": {"command": ("a", Path("b"), 1, np.float64(0.5), True)},
    }
    assert json.dumps(to_dict(load(study).spec)) == json.dumps(
        {
            "parameters": {
                "a": {"type": "int", "min": 1, "max": 100.0},
                "b": {"type": "discrete", "values": [0.5, 1.5]},
                "c": {"values": [[0, 1], "x", True, "s"]},
            },
            "budget": {"max_trials": 5, "max_duration": "1h30m"},
            "run": {"command": ["a", "b", "1", "0.5", "true"]},
        }
    )


ENDLESS = []
ENDLESS.append(ENDLESS)


@pytest.mark.parametrize(
    ("study", "message"),
    [
        (None, "a dict or the path of a file"),
        ({1: 2}, "unknown key"),
        ({"name": "\ud800"}, "not valid Unicode"),
        ({"parameters": {1: {}}}, "must be text"),
        ({"parameters": {"x": {"values": {1, 2}}}}, "no order"),
        ({"parameters": {"x": {"values": range(10**30)}}}, "100,000 values at most"),
        ({"parameters": {"x": {"values": [len]}}}, "not a JSON value"),
        ({"parameters": {"x": {"values": ENDLESS}}}, "levels deep"),
    ],
)
def test_refuses_a_dict_that_no_file_could_say(study, message):
    with pytest.raises(InvalidArgumentError, match=message):
        load(study)


def test_a_directory_starts_at_the_files_folder_or_the_working_directory(read, tmp_path, monkeypatch):
    root = tmp_path.resolve()
    (root / "elsewhere").mkdir()
    monkeypatch.chdir(root / "elsewhere")
    monkeypatch.setenv("HOME", str(root / "me"))
    assert read("run: {directory: src}").spec.run.directory == str(root / "src")
    assert load("../study.yaml").spec.run.directory == str(root / "src")
    assert read("run: {directory: ~/code}").spec.run.directory == str(root / "me/code")
    assert read("run: {directory: /srv/x}").spec.run.directory == "/srv/x"
    assert read("run:\n  directory: ~").spec.run.directory == str(root / "me")
    assert load({"run": {"directory": Path("src")}}).spec.run.directory == str(root / "elsewhere/src")
    assert load({"run": {"command": "a"}}).spec.run.directory == ""
    monkeypatch.chdir(root)
    assert load("study.yaml").source == str(root)


def test_reads_a_run_section_alone():
    assert read_run({"command": "a", "directory": "."}) == spec_pb2.RunSpec(
        shell_command="a", directory=str(Path.cwd())
    )
    with pytest.raises(InvalidArgumentError, match=r"^run\.retries: expected a number"):
        read_run({"retries": "some"})


@pytest.mark.parametrize(
    ("changes", "normal", "paths"),
    [
        ({"budget": {"max_trials": 100}}, {"budget": {"max_trials": 100}}, ["budget.max_trials"]),
        ({"budget": {"patience": None}}, {"budget": {}}, ["budget.patience"]),
        ({"run": {"command": "a"}}, {"run": {"command": "a"}}, ["run.command", "run.shell_command"]),
        ({"run": {"command": ["a"]}}, {"run": {"command": ["a"]}}, ["run.command", "run.shell_command"]),
        ({"metrics": "push"}, {"metrics": {"source": "push"}}, ["metrics.source"]),
        ({"algorithm": {"seed": 1}}, {"algorithm": {"seed": 1}}, ["algorithm"]),
        ({"objective": {"metric": "a"}}, {"objectives": [{"metric": "a"}]}, ["objectives"]),
        ({"run": None, "early_stopping": None}, {}, ["run", "early_stopping"]),
    ],
)
def test_changes_mask_what_they_give(changes, normal, paths):
    spec, found = read_changes(changes)
    assert (to_dict(spec), found) == (normal, paths)
    assert FieldMask(paths=found).IsValidForDescriptor(spec.DESCRIPTOR)


@pytest.mark.parametrize("changes", [{"budget": {"max_trails": None}}, {"budgit": None}, "study.yaml"])
def test_refuses_changes_that_name_nothing(changes):
    with pytest.raises(InvalidArgumentError, match=r"unknown key|expected a mapping"):
        read_changes(changes)
