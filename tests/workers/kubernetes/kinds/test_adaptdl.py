import os
import subprocess

import pytest

from tests.cluster.access import maker
from tests.rig import write_files
from tunery_workers import Job, Template, WorkerContext
from tunery_workers.kubernetes.kinds import AdaptDLJob

METRICS = "adaptdl-metrics"


@pytest.fixture
def main_container(tmp_path):
    def render(**fields):
        settings = {"namespace": "ml", "storage": {"claim": "results"}}
        worker = maker("adaptdl", settings)(WorkerContext(name="w", scope="s", home=tmp_path))
        manifest = worker.render(Job(**{"name": "j", "command": (), "outputs": "s/2", "image": "i", **fields}))
        return manifest["spec"]["template"]["spec"]["containers"][0]

    return render


@pytest.mark.parametrize(
    ("restarts", "before", "after"),
    [
        (0, [], []),
        (0, [f"checkpoint-0/{METRICS}"], [f"checkpoint-1/{METRICS}"]),
        (3, [f"checkpoint-3/{METRICS}"], [f"checkpoint-4/{METRICS}"]),
        (1, [f"checkpoint-0/{METRICS}"], [f"checkpoint-0/{METRICS}"]),
        (0, [f"checkpoint-0/{METRICS}", "checkpoint-1/a"], [f"checkpoint-0/{METRICS}", "checkpoint-1/a"]),
        (0, ["checkpoint-0/of-another-library"], ["checkpoint-0/of-another-library"]),
    ],
)
def test_only_the_librarys_checkpoint_moves_and_only_from_the_name_that_it_needs(
    main_container, tmp_path, restarts, before, after
):
    folder = write_files(tmp_path / "out puts", dict.fromkeys(before, ""))
    env = os.environ | {"ADAPTDL_CHECKPOINT_PATH": str(folder), "ADAPTDL_NUM_RESTARTS": str(restarts)}
    command = [each.replace("$$", "$") for each in main_container(command=("pwd",))["args"]]
    assert subprocess.check_output(command, env=env, text=True, stderr=subprocess.STDOUT) == f"{os.getcwd()}\n"
    assert sorted(str(path.relative_to(folder)) for path in folder.glob("*/*")) == after


def test_a_parents_checkpoint_is_copied_before_it_moves(main_container):
    arguments = " ".join(main_container(command=("true",), parent="s/1")["args"])
    assert arguments.index(".tunery-parent") < arguments.index(METRICS)


def test_an_images_own_entry_point_is_left_to_run(main_container):
    spec = {"template": {"spec": {"containers": [{"name": "main", "args": ["--fast"]}]}}}
    manifest = {"apiVersion": AdaptDLJob.api_version, "kind": AdaptDLJob.name, "spec": spec}
    container = main_container(template=Template(manifest=manifest))
    assert (container.get("command"), container["args"]) == (None, ["--fast"])


@pytest.mark.parametrize(
    ("spec", "waits"), [({}, False), ({"preemptible": True}, False), ({"preemptible": False}, True)]
)
def test_a_job_that_waits_for_the_allocators_next_pass_says_so(spec, waits):
    reason = AdaptDLJob().pending_reason({"spec": spec, "status": {"phase": "Pending"}})
    assert ("only once a minute" in reason.message, reason.permanent) == (waits, False)
