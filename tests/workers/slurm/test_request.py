import shlex

import pytest

from tunery_workers import Job, RefusedError, Replicas, Resources
from tunery_workers.slurm import SlurmSettings, request


def job(**fields):
    return Job(name="job", command=("train",), outputs="study/1", **fields)


def launch_script(given, **settings):
    script = request.batch_script(given, SlurmSettings(**settings), root="/r", folder="/r/job", directory="/code")
    return shlex.split(script)[shlex.split(script).index("run_batch") + 5]


@pytest.mark.parametrize(("image", "source"), [("python:3", "docker://python:3"), ("/images/a.sif", "/images/a.sif")])
def test_apptainer_gets_the_image_the_gpus_and_the_folders(image, source):
    script = launch_script(job(image=image, resources=Resources(gpu=1)), container="apptainer", mounts=["/d:/e:ro"])
    assert f"apptainer exec --nv --bind /r:/r,/code:/code,/d:/e:ro --pwd /code {source} train" in script


def test_a_studys_gpus_replace_the_workers_but_not_its_other_generic_resources():
    settings = SlurmSettings(sbatch_options=["--gres=gpu:4,lscratch:10"], gpu_type="a100")
    given = [each for each in request.options(job(resources=Resources(gpu=1)), settings) if "gres" in each]
    assert given[-1] == "--gres=gpu:a100:1,lscratch:10"


def test_pyxis_gets_the_image_with_its_registry_set_apart():
    script = launch_script(job(image="registry.example/team/train:1"), container="pyxis")
    assert "'--container-image=registry.example#team/train:1' --container-mounts=/r:/r,/code:/code" in script


@pytest.mark.parametrize(
    ("signal", "fields", "is_on"),
    [
        ("USR1", {"resources": Resources(gpu=1)}, True),
        ("USR1", {"resources": Resources(gpu=2)}, False),
        ("USR1", {"replicas": {"worker": Replicas(count=2)}}, False),
        ("USR2", {}, False),
        (None, {}, False),
    ],
)
def test_lightning_sees_slurm_only_as_one_process_that_is_to_get_its_signal(signal, fields, is_on):
    assert ("SLURM_JOB_NAME=interactive" not in launch_script(job(**fields), signal=signal)) == is_on


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"replicas": {"ps": Replicas(), "worker": Replicas()}}, "no role `ps`"),
        ({"replicas": {"master": Replicas(resources=Resources(gpu=1)), "worker": Replicas()}}, "the same `resources`"),
        ({"replicas": {"worker": Replicas(count=2)}, "metrics_replica": "worker-2"}, "worker-0 to worker-1"),
    ],
)
def test_replicas_that_slurm_cannot_give_are_refused(fields, words):
    with pytest.raises(RefusedError, match=words):
        request.options(job(**fields), SlurmSettings())
