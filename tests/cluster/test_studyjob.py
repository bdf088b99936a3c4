"""`tunery controller` as a process, and a manager, each with only the rights that deploy/ gives it."""

import json
import re

import pytest
from ruamel.yaml import YAML

import tunery
from tests import rig
from tests.cluster.access import Cluster, gated
from tests.rig import ROOT, TUNERY, until

pytestmark = pytest.mark.usefixtures("migrated_home")

RULES = {
    each["metadata"]["name"]: each.get("rules")
    for each in YAML(typ="safe").load_all(ROOT / "deploy/rbac.yaml")
    if "Binding" not in each["kind"]
}


@pytest.fixture(scope="session")
def studyjob_crd(cluster):
    cluster.kubectl("apply", "--server-side", "-f", ROOT / "deploy/crd.yaml")
    cluster.kubectl("wait", "--for=condition=Established", "crd/studyjobs.tunery.dev")


class Site:
    """A manager and a controller for two namespaces, of which `spaces[0]` has a volume for outputs."""

    def __init__(self, spaces, folder, start_manager, spawn):
        self.spaces, self.folder, self._spawn = spaces, folder / "volume", spawn
        own, other = spaces
        settings = own.settings(
            kubeconfig=self._credentials(folder, "tunery-trials"), allow={"namespaces": [other.namespace]}
        )
        workers = {
            "local": {},
            "cluster": {"kind": "kubernetes", **settings},
            "kept": {"kind": "kubernetes", **settings, "storage": {"claim": own.add_claim(self.folder)}, "allow": {}},
        }
        self.manager = start_manager({"workers": workers})
        self.address = str(self.manager.address)
        self._options = [
            "--address",
            self.address,
            "--kubeconfig",
            self._credentials(folder, "tunery-controller"),
        ]
        self.start_controller()

    def start_controller(self):
        namespaces = [word for each in self.spaces for word in ("--namespace", each.namespace)]
        self.controller = self._spawn(TUNERY, "controller", *self._options, *namespaces)

    def kill_controller(self):
        self.controller.kill()
        assert "Traceback" not in self.controller.communicate()[0]

    def apply(self, name, /, command="echo loss=1", trials=1, space=0, run=None, **more):
        spec = {key: value for key, value in rig.spec().items() if key != "name"}
        spec |= {"budget": {"max_trials": trials, "parallel": 2}, "run": {"command": command, **(run or {})}, **more}
        body = {"apiVersion": "tunery.dev/v1", "kind": "StudyJob", "metadata": {"name": name}, "spec": spec}
        self.spaces[space].create("studyjobs", body)

    def when(self, name, kind, value="True", space=0):
        """The status, with that condition under `it`, once that is so for the latest spec."""

        def look():
            body = self.spaces[space].get("studyjobs", name)
            wanted = {"type": kind, "status": value, "observedGeneration": body["metadata"]["generation"]}
            found = [each for each in body.get("status", {}).get("conditions", []) if wanted.items() <= each.items()]
            return found and body["status"] | {"it": found[0]}

        return until(look)

    def running(self, name, count):
        until(lambda: self.when(name, "Running")["trials"]["running"] == count)

    def story(self, name):
        events = [each for each in self.spaces[0].list("events") if each["involvedObject"]["name"] == name]
        return [each["reason"] for each in sorted(events, key=lambda each: int(each["metadata"]["resourceVersion"]))]

    def _credentials(self, folder, role):
        own, other = self.spaces
        account = own.account(RULES[role])
        other.create("roles", {"metadata": {"name": role}, "rules": RULES[role]})
        subjects = [{"kind": "ServiceAccount", "name": account, "namespace": own.namespace}]
        other.create(
            "rolebindings",
            {"metadata": {"name": role}, "subjects": subjects, "roleRef": {"kind": "Role", "name": role}},
        )
        return own.write_kubeconfig(folder / role, token=own.token(account))


@pytest.fixture
def site(request, studyjob_crd, own_cluster, home, tmp_path, start_manager, serve, spawn):
    def start_process(config):
        (home / "config.yaml").write_text(json.dumps(config))
        return serve()

    start = start_process if getattr(request, "param", "") == "tunery serve" else start_manager
    with Cluster(own_cluster.kubeconfig, own_cluster.image) as other:
        yield (site := Site([own_cluster, other], tmp_path, start, spawn))
        site.kill_controller()


def test_suspend_and_the_budget_take_effect_live_and_events_tell_the_story(site):
    cluster = site.spaces[0]
    script = '[ $TUNERY_TRIAL != 2 ] || { echo "KeyError: 2"; exit 1; }; echo loss=$TUNERY_TRIAL other=nan'
    site.apply("job", script, suspend=True, owner="vision")
    assert site.when("job", "Suspended")["trials"]["total"] == 0
    cluster.patch("studyjobs", "job", {"spec": {"suspend": False}})
    status = site.when("job", "Succeeded")
    assert (status["it"]["reason"], status["bestTrial"]["metrics"]) == ("MaxTrials", {"loss": 1, "other": "NaN"})
    cluster.patch("studyjobs", "job", {"spec": {"budget": {"max_trials": 3}}})
    assert site.when("job", "Succeeded")["trials"]["total"] == 3
    until(lambda: site.story("job").count("Succeeded") == 2)
    story = [each for each in site.story("job") if each != "Warning"]
    assert story == [
        "StudyCreated",
        "Suspended",
        "Running",
        "NewBest",
        "Succeeded",
        "StudyUpdated",
        "Running",
        "TrialFailed",
        "Succeeded",
    ]

    cluster.patch("studyjobs", "job", {"spec": {"parameters": {"x": {"min": 2}}}})
    status = site.when("job", "Accepted", "False")
    assert (status["it"]["reason"], status["trials"]["total"]) == ("InvalidSpec", 3)
    assert status["it"]["message"].startswith("parameters.x.")


@pytest.mark.parametrize("site", ["tunery serve"], indirect=True)
def test_nothing_is_lost_or_left_when_the_controller_and_the_manager_are_killed(site):
    cluster, arguments = (
        site.spaces[0],
        ("job", gated("echo start >> $TUNERY_OUTPUT_DIR/starts"), 2, 0, {"workers": "kept"}),
    )
    site.apply(*arguments)
    site.running("job", 2)
    site.manager.kill()
    assert site.when("job", "Running", "Unknown")["it"]["reason"] == "ManagerUnavailable"
    site.kill_controller()
    site.manager.start()
    site.start_controller()
    site.running("job", 2)
    first, second = sorted(site.folder.glob("tunery/*/*"))
    (first / "gate").touch()
    site.running("job", 1)

    site.kill_controller()
    cluster.delete("studyjobs", "job")
    site.start_controller()
    until(lambda: not cluster.leftovers("tunery.dev/job"))
    with tunery.connect(site.address) as client:
        study = client.get_study(f"{cluster.namespace}/job")
        assert (study.state, study.message, study.best_trial().number) == ("stopped", "its StudyJob was deleted", 1)
        (second / "gate").touch()
        site.apply(*arguments)
        assert site.when("job", "Succeeded")["trials"]["succeeded"] == 2
        assert [(each / "starts").read_text().count("start") for each in (first, second)] == [1, 2]


def test_equal_names_are_two_studies_in_two_namespaces_and_a_conflict_in_one(site):
    pod = "{spec: {containers: [{name: a, command: [echo, loss=N]}]}}"
    text = f"{{apiVersion: batch/v1, kind: Job, spec: {{template: {pod}}}}}"
    for index, space in enumerate(site.spaces):
        space.create("configmaps", {"metadata": {"name": "template"}, "data": {"job": text.replace("N", str(index))}})
        site.apply("job", space=index, run={"template": {"config_map": "template"}})
    assert [site.when("job", "Succeeded", space=index)["bestTrial"]["result"] for index in (0, 1)] == [
        "loss=0",
        "loss=1",
    ]
    assert "SuccessfulCreate" in {each["reason"] for each in site.spaces[1].list("events")}

    site.apply("twin", run={"template": {"config_map": "template"}}, name="job")
    assert "belongs to the StudyJob `job`" in site.when("twin", "Failed")["it"]["message"]
    site.spaces[0].delete("studyjobs", "job")
    site.spaces[0].patch("studyjobs", "twin", {"spec": {"description": "again"}})
    assert site.when("twin", "Succeeded")["trials"]["total"] == 1


def test_a_studyjob_can_run_nothing_elsewhere(site, home):
    own, other = (each.namespace for each in site.spaces)

    def job(metadata=None, **pod):
        spec = {"template": {"spec": {"containers": [{"name": "a"}], **pod}}}
        return {"template": {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata or {}, "spec": spec}}

    own_account = site.spaces[1].account([])
    refused = {
        "cannot use `local`": {"workers": ["cluster", "local"]},
        "stay in its own": {"namespace": own},
        f"must stay in `{other}`": job({"namespace": own}),
        "may not use the namespace": {"workers": "kept"},
        "no file can be read": {"template": str(home / "token")},
        "no folder can be sent": {"directory": str(home)},
        'configmaps "only-there" not found': {"template": {"config_map": "only-there"}},
        "is not a Kubernetes name": {"template": {"config_map": f"../../{own}/configmaps/only-there"}},
        "allow.host_paths": job(volumes=[{"name": "v", "hostPath": {"path": "/"}}]),
        "allow.service_accounts": job(serviceAccountName=own_account),
        "may not run a StudyJob": {"template": {"apiVersion": "tunery.dev/v1", "kind": "StudyJob"}},
    }
    site.spaces[0].create(
        "configmaps", {"metadata": {"name": "only-there"}, "data": {"job": json.dumps(job()["template"])}}
    )
    for index, run in enumerate(refused.values()):
        site.apply(f"job-{index}", space=1, run=run)
    for index, words in enumerate(refused):
        assert words in site.when(f"job-{index}", "Accepted", "False", space=1)["it"]["message"]
    with tunery.connect(site.address) as client:
        assert client.list_studies() == []
        with pytest.raises(tunery.InvalidArgumentError, match="cannot keep a job inside"):
            client.create_study(rig.managed("true", run={"namespace": own}))


def test_a_study_that_was_deleted_is_not_run_again(site):
    site.apply("job", "sleep 600")
    site.running("job", 1)
    rig.cli("delete", f"{site.spaces[0].namespace}/job", "--address", site.address)
    assert site.when("job", "Failed")["it"]["reason"] == "StudyDeleted"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("max_trials", "max_trails", 'unknown field "spec.budget.max_trails"'),
        ("min: -5", "mni: -5", 'unknown field "spec.parameters.a.mni"'),
        ("goal: minimize", "goal: minimum", "spec.objective.goal"),
        ("parallel: 3", "parallel: many", "must be of type integer"),
    ],
)
def test_kubectl_refuses_a_typo(cluster, studyjob_crd, old, new, words):
    text = (ROOT / "examples/studyjob.yaml").read_text().replace(old, new)
    assert words in cluster.kubectl("-n", cluster.namespace, "apply", "--dry-run=server", "-f", "-", text=text, code=1)


def test_kubectl_takes_a_study_file_as_it_is_and_explains_it(cluster, studyjob_crd):
    text = (ROOT / "examples/digits/study.yaml").read_text().replace("maximize", "Maximize")
    text = "apiVersion: tunery.dev/v1\nkind: StudyJob\nmetadata: {name: a}\nspec:\n" + re.sub("(?m)^", "  ", text)
    stored = cluster.kubectl("-n", cluster.namespace, "create", "--dry-run=server", "-o", "json", "-f", "-", text=text)
    assert json.loads(stored)["spec"] == YAML(typ="safe").load(text)["spec"]
    until(lambda: "a retry does not" in cluster.kubectl("explain", "studyjob.spec.budget.max_trials", code=None))
