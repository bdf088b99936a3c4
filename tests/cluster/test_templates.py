import pytest

from tests.cluster.access import first_trial, folder_of, job_template, study
from tests.cluster.test_studies import NASTY
from tests.rig import until
from tunery.errors import InvalidArgumentError
from tunery_workers import JobState

JOB = """\
apiVersion: batch/v1
kind: Job
spec:
  template:
    metadata:
      annotations:
        value: {{ c }}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: sidecar
          image: IMAGE
          command: [sleep, "600"]
        - name: train
          command: [sh, -c, 'printf "<%s>" "$1" "$E" {{ c }}; echo; echo loss=$TUNERY_TRIAL', sh]
          args:
            - {{ c }}
          env:
            - {name: E, value: "{{ c }}"}
"""
SPACE = {"c": {"type": "categorical", "values": [NASTY]}}


@pytest.mark.parametrize("source", ["inline", "file", "config_map"])
def test_a_value_stays_a_value_and_a_sidecar_holds_nothing_open(client_of, cluster, tmp_path, source):
    text = JOB.replace("IMAGE", cluster.image)
    (tmp_path / "job.yaml").write_text(text)
    if source == "config_map":
        cluster.create("configmaps", {"metadata": {"name": "template"}, "data": {"job.yaml": text}})
    given = {"inline": text, "file": str(tmp_path / "job.yaml"), "config_map": "template"}[source]
    spec = study(parameters=SPACE, run={"template": {source: given, "container": "train"}})
    client = client_of()
    pod = client.preview_study(spec).requests["cluster"]["spec"]["template"]
    assert pod["metadata"]["annotations"] == {"value": NASTY}
    trial = client.create_study(spec).wait().get_trial(1)
    assert (trial.state, trial.logs()) == ("succeeded", f"<{NASTY}>" * 3 + "\nloss=1\n")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("terminationGracePeriodSeconds", "terminationGrace", 'unknown field "spec.template.spec.terminationGrace"'),
        ("name: sidecar", "name: Side_Car", "Invalid value"),
        ("batch/v1", "batch/v7", "no kind Job in batch/v7"),
        ("  template:", "  templates:", "Required value|unknown field"),
    ],
)
def test_the_cluster_checks_a_template_when_the_study_is_created(client_of, cluster, old, new, words):
    rules = {"success": "status.succeeded", "failure": "status.failed"}
    template = {"inline": JOB.replace("IMAGE", cluster.image).replace(old, new), **rules}
    with pytest.raises(InvalidArgumentError, match=f"run.template: .*({words})"):
        client_of().create_study(study(parameters=SPACE, run={"template": template}))


def test_a_bare_pod_takes_the_studys_command(client_of):
    template = {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "main"}]}}
    assert client_of().create_study(study("echo loss=2", run={"template": template})).wait().best_trial().metrics == {
        "loss": 2
    }


def test_a_jobs_own_retries_and_deadline_are_respected(client_of, volume):
    def job(**spec):
        pod = {"restartPolicy": "OnFailure", "containers": [{"name": "main"}]}
        return {"template": {"apiVersion": "batch/v1", "kind": "Job", "spec": {**spec, "template": {"spec": pod}}}}

    client = client_of(storage={"claim": volume[0]})
    first = "touch again; echo first; until [ -e gate ]; do sleep 0.1; done; exit 1"
    script = f"cd $TUNERY_OUTPUT_DIR; [ -e again ] || {{ {first}; }}; echo loss=1"
    again = client.create_study(study(script, run=job()))
    late = client.create_study(study("sleep 600", name="late", run=job(activeDeadlineSeconds=3)))
    (folder_of(first_trial(again, lambda trial: "first" in trial.logs()), volume) / "gate").touch()
    trial = again.wait().get_trial(1)
    assert (trial.state, trial.run_number, trial.logs()) == ("succeeded", 1, "first\nloss=1\n")
    trial = late.wait().get_trial(1)
    assert (trial.state, trial.run_number, trial.message) == (
        "failed",
        1,
        "Job was active longer than specified deadline",
    )


def test_a_job_that_crashes_until_its_own_limit_fails_and_is_not_lost(bench_of):
    status, _ = bench_of().run(
        "sleep 1; echo boom; exit 3", template=job_template({"restartPolicy": "OnFailure"}, backoffLimit=1)
    )
    assert (status.state, status.exit_code) == (JobState.FAILED, 3)


def test_a_failed_init_container_has_its_log(bench_of, cluster):
    clone = {"name": "clone", "image": cluster.image, "command": ["sh", "-c", "echo no such repository; exit 128"]}
    status, log = bench_of().run(template=job_template({"initContainers": [clone]}))
    assert ("init container `clone`" in status.message, log) == (True, b"no such repository\n")


def test_primary_labels_that_match_nothing_are_named(bench_of):
    status, _ = bench_of().run(template=job_template(rules={"primary_labels": {"role": "master"}}))
    assert (status.state, "primary_labels" in status.message) == (JobState.REFUSED, True)


@pytest.fixture
def new_kind(cluster):
    """A kind that no code here knows. The test plays its operator."""
    group = f"{cluster.namespace}.example.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Analysis", "plural": "analyses"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    cluster.call("POST", path, {"metadata": {"name": f"analyses.{group}"}, "spec": spec})
    until(lambda: group in str(cluster.call("GET", "/apis")))
    yield f"{group}/v1"
    cluster.call("DELETE", f"{path}/analyses.{group}")


def test_a_new_kind_needs_no_code(client_of, cluster, new_kind):
    template = {
        "inline": {"apiVersion": new_kind, "kind": "Analysis", "spec": {"rate": "{{ x }}"}},
        "success": "status.outcome == 'good'",
        "failure": "status.outcome == 'bad'",
        "pod_label": "analysis",
        "primary_labels": {"role": "driver"},
    }
    spec = study(trials=2, run={"template": template})
    client = client_of(allow={"kinds": ["Analysis"]})
    running, path = client.create_study(spec), f"/apis/{new_kind}/namespaces/{cluster.namespace}/analyses"
    for number, outcome in enumerate(("good", "bad"), 1):
        ending = f"-{number}-1"
        (made,) = until(
            lambda e=ending: [x for x in cluster.call("GET", path)["items"] if x["metadata"]["name"].endswith(e)]
        )
        name, trial = made["metadata"]["name"], running.get_trial(number)
        assert made["spec"] == {"rate": trial["x"]}
        for role, loss in ("helper", 9), ("driver", 1):
            container = {"name": "main", "image": cluster.image, "command": ["echo", f"loss={loss}"]}
            metadata = {"name": f"{name}-{role}", "labels": {"analysis": name, "role": role}}
            cluster.create(
                "pods", {"metadata": metadata, "spec": {"restartPolicy": "Never", "containers": [container]}}
            )
        until(lambda trial=trial: trial.refresh().metrics and "helper" in trial.replicas())
        assert not trial.state.ended
        cluster.call("PATCH", f"{path}/{name}", {"status": {"outcome": outcome}})
    good, bad = running.wait().list_trials()
    assert (good.state, good.metrics, good.logs(replica="helper")) == ("succeeded", {"loss": 1}, "loss=9\n")
    assert (bad.state, bad.message) == ("failed", "its Analysis met the condition status.outcome == 'bad'")
