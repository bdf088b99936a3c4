import json
import re

import pytest
from click.testing import CliRunner

from tests import rig
from tests.client.integrations.katib.test_convert import convert, rendered
from tunery_cli.main import tunery

EXAMPLE = (rig.ROOT / "examples/kubeflow/optimizationjob.yaml").read_text()


def parameter(name, **space):
    return {"name": name, "searchSpace": space}


def job(trainer=None, **spec):
    base = {
        "objectives": [{"metric": "loss"}],
        "parameters": [parameter("n", uniform={"min": "1", "max": "9", "type": "Int"})],
        "trainJobTemplate": {"spec": {"runtimeRef": {"name": "r"}} | ({"trainer": trainer} if trainer else {})},
    }
    kind = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "OptimizationJob"}
    return kind | {"metadata": {"name": "o"}, "spec": base | spec}


def variables(manifest):
    return {each["name"]: each["value"] for each in manifest["spec"]["trainer"]["env"]}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (file := tmp_path / "job.yaml").write_text(text)
        return file

    return save


def test_the_example_converts_with_no_warning(saved):
    converted = convert(saved(EXAMPLE))
    assert converted.study["parameters"] == {
        "learning_rate": {"type": "float", "min": 0.0001, "max": 1, "scale": "log"},
        "layers": {"type": "int", "min": 1, "max": 6},
        "dropout": {"type": "categorical", "values": ["0.10", "0.50"]},
    }
    assert converted.study["algorithm"] == {"name": "random", "seed": 7}
    assert converted.study["budget"] == {"max_trials": 12, "parallel": 2}
    assert (converted.warnings, converted.workers) == ([], {"trainjob": {"kind": "trainjob"}})


def test_what_is_left_out_has_the_default_of_the_crd():
    converted = convert(job())
    assert converted.study["objectives"] == [{"metric": "loss", "goal": "minimize"}]
    assert converted.study["algorithm"] == {"name": "random"}
    assert converted.study["budget"] == {"max_trials": 1, "parallel": 1}
    assert converted.warnings == ["spec.numTrials: is not set, so the study has one trial, as in Kubeflow"]


def test_a_file_may_lack_its_quotes_and_braces(saved):
    text = EXAMPLE.replace('"0.10", "0.50"', "0.10, 0.50").replace('"1e-4"', "1e-4").replace("      seed: 7\n", "")
    study = convert(saved(text.replace("Minimize", "maximize"))).study
    assert study["parameters"] == convert(saved(EXAMPLE)).study["parameters"]
    assert (study["objectives"][0]["goal"], study["algorithm"]) == ("maximize", {"name": "random"})


def test_a_grid_stays_a_grid():
    source = job(searchAlgorithm={"grid": {}}, parameters=[parameter("a", categorical={"choices": ["x", "y"]})])
    assert convert(source).study["algorithm"] == {"name": "grid"}


def test_parameters_follow_the_templates_variables_as_named_and_in_capitals():
    choices = {"choices": ["0.50", "two words"]}
    parameters = [parameter(name, categorical=choices) for name in ("drop_out", "c", "C", "trial")]
    source = job({"env": [{"name": "OWN", "value": "1"}]}, parameters=parameters)
    found = variables(rendered(source, drop_out="0.50", c="0.50", C="two words", trial="0.50"))
    assert next(iter(found)) == "OWN"
    assert {name.removeprefix("KUBEFLOW_TRAINER_OPT_"): value for name, value in found.items()} == {
        "OWN": "1",
        "C": "two words",
        **dict.fromkeys(("drop_out", "DROP_OUT", "c", "trial", "TRIAL"), "0.50"),
    }


def test_a_template_with_no_trainer_gets_one_for_the_variables():
    assert variables(rendered(job(), n=3)) == {"KUBEFLOW_TRAINER_OPT_n": "3", "KUBEFLOW_TRAINER_OPT_N": "3"}


def test_the_templates_text_stays_text():
    command = ["python", "-c", "print(f'{{n}} {% x %}')", "${trialParameters.n}", "$(KUBEFLOW_TRAINER_OPT_n)", "a && b"]
    source = job({"command": command})
    source["spec"]["trainJobTemplate"]["metadata"] = {"labels": {"kueue.x-k8s.io/queue-name": "team"}}
    manifest = rendered(source, n=3)
    assert manifest["spec"]["trainer"]["command"] == command
    assert manifest["metadata"]["labels"] == {"kueue.x-k8s.io/queue-name": "team"}


def test_what_kubectl_prints_converts_with_the_workers_settings():
    secret = {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "api"}}}
    source = job({"env": [secret]}, numTrials=2) | {"status": {"result": {"trainJobName": "o-1"}}}
    source["metadata"] |= {"namespace": "ml", "uid": "1"}
    converted = convert({"apiVersion": "v1", "kind": "List", "items": [source]})
    assert converted.workers == {"trainjob": {"kind": "trainjob", "namespace": "ml", "allow": {"secrets": ["keys"]}}}
    assert "items[0].status: the trials that Kubeflow has run are not carried over" in converted.warnings


def test_a_runtime_in_the_same_file_is_named_as_not_created(saved):
    runtime = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainingRuntime", "metadata": {"name": "r"}}
    converted = convert(saved(f"{json.dumps(runtime)}\n---\n{EXAMPLE}"))
    assert converted.warnings == ["the file's TrainingRuntime `r` is not created; apply it with kubectl"]


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("trainer.kubeflow.org/", "optimizer.kubeflow.org/", ":3: apiVersion: only an OptimizationJob of trainer"),
        ("kind: OptimizationJob", "kind: OptimisationJob", ":4: kind: .* did you mean `OptimizationJob`"),
        ("Minimize", "Lowest", r":10: spec.objectives\[0\].direction: 'Lowest' is not known"),
        ("random:", "tpe:", ":12: spec.searchAlgorithm.tpe: this cannot be carried over; .* random, grid"),
        ("random:", "grid: {}\n    random:", ":11: spec.searchAlgorithm: give exactly one of random, grid"),
        ("seed:", "randomState:", ":13: spec.searchAlgorithm.random.randomState: this cannot be carried over"),
        ("logUniform:", "normal:", r":17: spec.parameters\[0\].searchSpace.normal: this cannot be carried over"),
        ('"1e-4"', '"0"', ":18: .*logUniform.min: logUniform needs a `min` above 0"),
        ('"1e-4"', '"2"', r":18: .*logUniform.min: `min` \(2.0\) is above"),
        ('"6"', '"6.5"', ":24: .*uniform.max: .*whole"),
        ("name: layers", "name: my layers", r":20: spec.parameters\[1\].name: it names a variable"),
        ("name: layers", "name: dropout", ":26: .*`dropout` is given twice"),
        ("numTrials: 12", "numTrials: 0", ":30: spec.numTrials: must be 1 or more"),
        ("numTrials: 12", "numTrails: 12", ":30: spec.numTrails: unknown key; did you mean `numTrials`"),
        ("numTrials: 12", "pruneAlgorithm: {asha: {}}", ":30: spec.pruneAlgorithm: this cannot be carried over"),
        ("Template:", "Template:\n    metadata: {name: t}", ":33: .*metadata.name: a template cannot set"),
        ("        name: torch-distributed\n", "", ":34: .*runtimeRef.name: this is missing, and Kubeflow requires"),
        ("image: busybox:1.37", "env: [{name: KUBEFLOW_TRAINER_OPT_x}]", ":38: .*name: names that start with"),
        ("image: busybox:1.37", "env: {A: b}", ":38: .*trainer.env: expected a list"),
    ],
)
def test_what_cannot_be_carried_over_is_refused_at_its_key_and_line(saved, old, new, error):
    done = CliRunner().invoke(tunery, ["convert", str(saved(EXAMPLE.replace(old, new)))])
    assert (done.exit_code, done.stdout) == (2, "")
    assert re.search(f"job.yaml{error}", done.stderr)
