"""What is made, and what is refused, before any cluster is asked."""

import pytest

from tests.cluster.access import maker
from tunery.errors import InvalidArgumentError
from tunery_server.config import parse_config
from tunery_workers import Job, RefusedError, Replicas, Resources, SettingsError, Template, WorkerContext


@pytest.fixture
def render(tmp_path):
    def render(kind="kubernetes", settings=None, **fields):
        context = WorkerContext(name="w", scope="s", home=tmp_path)
        worker = maker(kind, {"namespace": "ml", **(settings or {})})(context)
        return worker.render(Job(**{"name": "j", "command": ("true",), "outputs": "s/1", "image": "i", **fields}))

    return render


def pod(container=None, metadata=None, **spec):
    spec = {"containers": [{"name": "c", **(container or {})}], **spec}
    return Template(manifest={"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


@pytest.mark.parametrize(
    ("template", "setting", "permission"),
    [
        (pod({"securityContext": {"privileged": True}}), "privileged", True),
        (pod(initContainers=[{"securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}}]), "privileged", True),
        (
            pod(metadata={"annotations": {"container.apparmor.security.beta.kubernetes.io/c": "unconfined"}}),
            "privileged",
            True,
        ),
        (pod(securityContext={"seLinuxOptions": {"type": "spc_t"}}), "privileged", True),
        (pod(volumes=[{"name": "v", "nfs": {"server": "files.invalid", "path": "/"}}]), "host_paths", True),
        (pod(hostPID=True), "privileged", True),
        (pod(HOSTNETWORK=True), "privileged", True),
        (pod({"ports": [{"hostPort": 80}]}), "privileged", True),
        (pod(securityContext={"seccompProfile": {"type": "Unconfined"}}), "privileged", True),
        (pod(volumes=[{"name": "v", "hostPath": {"path": "/"}}]), "host_paths", True),
        (pod(volumes=[{"name": "v", "secret": {"secretName": "db"}}]), "secrets", ["db"]),
        (pod(volumes=[{"name": "v", "projected": {"sources": [{"secret": {"name": "db"}}]}}]), "secrets", ["db"]),
        (pod({"envFrom": [{"secretRef": {"name": "db"}}]}), "secrets", ["db"]),
        (pod({"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "db"}}}]}), "secrets", ["db"]),
        (pod({"envFrom": [{"secretRef": {"name": "registry"}}]}), "secrets", ["registry"]),
        (pod(imagePullSecrets=[{"name": "db"}]), "secrets", ["db"]),
        (pod(serviceAccountName="admin"), "service_accounts", ["admin"]),
        (pod(serviceAccount="admin"), "service_accounts", ["admin"]),
        (pod(metadata={"namespace": "other"}), "namespaces", ["other"]),
    ],
)
def test_a_template_gets_none_of_the_managers_rights_unless_allowed(render, template, setting, permission):
    settings = {"pull_secrets": ["registry"], "secrets": {"KEY": {"secret": "db"}}}
    with pytest.raises(RefusedError, match=f"`allow.{setting}`"):
        render(settings=settings, template=template)
    assert render(settings=settings | {"allow": {setting: permission}}, template=template)["kind"] == "Pod"


def test_harmless_uses_of_those_words_pass(render):
    container = {"securityContext": {"privileged": False, "capabilities": {"drop": ["ALL"]}}}
    metadata = {"namespace": "ml", "labels": {"namespace": "x", "tunery.dev/owner": "forged"}, "uid": "1"}
    made = render(template=pod(container, metadata, serviceAccountName="default", hostNetwork=False))
    assert made["metadata"]["labels"]["tunery.dev/owner"] != "forged"
    assert "uid" not in made["metadata"]


def other(**rules):
    return Template(manifest={"apiVersion": "a.b/v1", "kind": "Thing"}, **rules)


@pytest.mark.parametrize(
    ("kind", "fields", "setting", "words"),
    [
        ("kubernetes", {"image": ""}, "image", "needs an image"),
        ("tfjob", {"template": pod()}, "template", "may not run a Pod of v1, only Thing, TFJob"),
        ("kubernetes", {"template": Template(manifest={"kind": "Pod"})}, "template", "`apiVersion`"),
        ("kubernetes", {"template": pod(containers={"name": "c"})}, "template", "indentation"),
        (
            "kubernetes",
            {"template": Template(manifest=pod().manifest, container="d")},
            "template.container",
            "no container",
        ),
        ("kubernetes", {"template": other()}, "template.success", "say when a Thing has ended"),
        ("kubernetes", {"template": other(success="a", failure='a.#(b=="c")')}, "template.failure", "not JMESPath"),
        ("kubernetes", {"template": other(success="a", failure="b")}, "template.pod_label", "name the label"),
        (
            "kubernetes",
            {"template": other(success="a", failure="b", pod_label="a=b")},
            "template.pod_label",
            "key alone",
        ),
        ("kubernetes", {"existing": "Thing/x"}, "job", "KIND/NAME"),
        ("tfjob", {"replicas": {"wroker": Replicas()}}, "replicas", "`worker`"),
        ("tfjob", {"replicas": {"chief": Replicas(count=2)}}, "replicas", "one leading"),
        (
            "tfjob",
            {"replicas": {"worker": Replicas(count=2)}, "metrics_replica": "ps"},
            "metrics.replica",
            "no replica",
        ),
        ("adaptdl", {"replicas": {"min": Replicas(count=3), "max": Replicas(count=2)}}, "replicas", "at least"),
    ],
)
def test_what_cannot_work_is_refused_by_name(render, kind, fields, setting, words):
    allowed = {"allow": {"kinds": ["Thing", "TFJob" if kind == "tfjob" else "Pod"]}}
    with pytest.raises(RefusedError, match=words) as refusal:
        render(kind, allowed, **fields)
    assert refusal.value.setting == setting


def test_the_template_wins_over_the_study_and_the_study_over_the_worker(render):
    defaults = {
        "env": [{"name": "A", "value": "worker"}],
        "resources": {"limits": {"cpu": 1, "memory": "1Mi", "a/b": 1}},
    }
    template, wanted = pod({"resources": {"requests": {"cpu": 2}}}), Resources(cpu=3, memory=5)
    made = render(settings={"container_spec": defaults}, template=template, resources=wanted, env={"A": "study"})
    (container,) = made["spec"]["containers"]
    assert container["resources"] == {"requests": {"cpu": 2, "memory": "5"}, "limits": {"memory": "5", "a/b": 1}}
    assert [each["value"] for each in container["env"] if each["name"] == "A"] == ["study"]


def test_each_role_has_its_own_resources(render):
    replicas = {"worker": Replicas(count=2, resources=Resources(gpu=1)), "PS": Replicas()}
    specs = render("tfjob", replicas=replicas, resources=Resources(cpu=0.07))["spec"]["tfReplicaSpecs"]
    assert {role: each["template"]["spec"]["containers"][0]["resources"] for role, each in specs.items()} == {
        "Worker": {"requests": {"nvidia.com/gpu": "1"}, "limits": {"nvidia.com/gpu": "1"}},
        "PS": {"requests": {"cpu": "70m"}},
    }


@pytest.mark.parametrize(
    ("release", "field"), [(2.0, "podSpecOverrides"), ("v2.1.0", "podTemplateOverrides"), ("2.3", "runtimePatches")]
)
def test_each_trainer_release_gets_its_own_field(render, release, field):
    spec = render("trainjob", {"trainer_version": release})["spec"]
    assert spec.keys() == {"runtimeRef", "trainer", field}
    assert "/tunery/outputs" in str(spec[field])


@pytest.mark.parametrize("release", ["2.0", "2.1", "2.3"])
@pytest.mark.parametrize("runtime", ["deepspeed-distributed", "mlx-distributed", "jax-distributed"])
def test_a_stock_mpi_runtime_is_known_by_its_name(render, runtime, release):
    spec = render("trainjob", {"runtime": runtime, "trainer_version": release})["spec"]
    assert ("{'name': 'launcher'" in str(spec)) == ("jax" not in runtime)


def pytorchjob(**spec):
    replica = {"template": {"spec": {"containers": [{"name": "pytorch", "command": ["torchrun"]}]}}}
    spec["pytorchReplicaSpecs"] = {"Worker": replica}
    return Template(manifest={"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "spec": spec})


@pytest.mark.parametrize(
    ("fields", "processes"),
    [
        ({"resources": Resources(cpu=4)}, "1"),
        ({"resources": Resources(gpu=2)}, None),
        ({"env": {"PET_NPROC_PER_NODE": "3"}}, "3"),
        ({"template": pytorchjob()}, "1"),
        ({"template": pytorchjob(nprocPerNode="cpu")}, "cpu"),
        ({"template": pytorchjob(elasticPolicy={"nProcPerNode": 2})}, None),
    ],
)
def test_a_pytorchjob_without_gpus_does_not_get_a_process_for_each_core(render, fields, processes):
    assert render("pytorchjob", **fields)["spec"].get("nprocPerNode") == processes


def test_nor_does_a_master_without_gpus_beside_workers_that_have_them(render):
    replicas = {"master": Replicas(), "worker": Replicas(count=2, resources=Resources(gpu=2))}
    specs = render("pytorchjob", replicas=replicas)["spec"]["pytorchReplicaSpecs"]
    arguments = {role: each["template"]["spec"]["containers"][0]["args"] for role, each in specs.items()}
    assert arguments == {"Master": ["env", "PET_NPROC_PER_NODE=1", "true"], "Worker": ["true"]}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"secrets": {"KEY": "hunter2-value"}}, "does not belong here"),
        ({"storage": {"claim": "a", "size": "1Gi"}}, "give one of"),
        ({"storage": {"clame": "a"}}, "`claim`"),
        ({"volumes": [{"mount_path": "/a"}]}, "one source"),
        ({"container_spec": {"env": {"A": "b"}}}, "must be a list"),
        ({"namespace": "My Team"}, "lower-case"),
    ],
)
def test_bad_settings_say_what_to_write(settings, words):
    with pytest.raises(InvalidArgumentError, match=words) as error:
        parse_config({"workers": {"w": {"kind": "kubernetes", **settings}}})
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "there is no kubeconfig"),
        ("users: [{token: hunter2\n", "is not a kubeconfig"),
        ("{contexts: [{name: prod, context: {}}], clusters: [], users: []}", "no current context"),
    ],
)
def test_a_bad_kubeconfig_is_named_and_not_quoted(render, tmp_path, content, words):
    if content:
        (tmp_path / "config").write_text(content)
    with pytest.raises(SettingsError, match=words) as error:
        render(settings={"namespace": None, "kubeconfig": tmp_path / "config"})
    assert "hunter2" not in str(error.value)


def test_a_child_sees_its_study_read_only_and_copies_before_a_templates_own_command(render):
    child = {"settings": {"storage": {"claim": "c"}}, "outputs": "s/2", "parent": "s/1"}
    (container,) = render(template=pod({"command": ["train", "$(A)"]}), **child)["spec"]["containers"]
    assert (container["command"][0], container["command"][-2:]) == ("/bin/sh", ["train", "$(A)"])
    mount = {"name": "tunery-outputs", "mountPath": "/tunery/study", "subPath": "tunery/s", "readOnly": True}
    assert mount in container["volumeMounts"]
    with pytest.raises(RefusedError, match="write the image's entry point"):
        render(template=pod({"args": ["--fast"]}), **child)
    # Once as a volume, and once as a mount: a TrainJob's patch takes no more.
    assert str(render("trainjob", **child)).count("tunery-outputs") == 2


def test_a_secret_that_is_not_on_offer_is_refused(render):
    with pytest.raises(RefusedError, match="offers no secret `KEYS`; did you mean `KEY`"):
        render(settings={"secrets": {"KEY": {"secret": "db"}}}, secrets=("KEYS",))
