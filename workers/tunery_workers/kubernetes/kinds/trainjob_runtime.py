"""What matters of a TrainJob's runtime: which of its replicated jobs runs the command, and whether it uses MPI."""

from dataclasses import dataclass

from tunery_workers.kubernetes.objects.fields import Json, dig
from tunery_workers.kubernetes.objects.resources import Resource

API_VERSION = "trainer.kubeflow.org/v1alpha1"
NODE, LAUNCHER = "node", "launcher"
_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
_STOCK_MPI = ("deepspeed-distributed", "mlx-distributed")
RESOURCES = {
    "ClusterTrainingRuntime": Resource(API_VERSION, "ClusterTrainingRuntime", "clustertrainingruntimes"),
    "TrainingRuntime": Resource(API_VERSION, "TrainingRuntime", "trainingruntimes"),
}


@dataclass(frozen=True)
class Runtime:
    trainer: str = NODE
    """The replicated job to which a TrainJob's `trainer` applies."""
    node_image: str = ""
    """That of the nodes, where they are not the trainer. One that is not known is taken to match no other."""
    has_mpi_nodes: bool = False
    """Whether the trainer is a launcher, which starts processes on nodes that run sshd."""

    @property
    def jobs(self) -> list[str]:
        """The replicated jobs that run the trial, the trainer first."""
        return [self.trainer, NODE] if self.has_mpi_nodes else [self.trainer]

    @staticmethod
    def read(body: Json) -> "Runtime":
        jobs = {
            each["name"]: each["template"] for each in dig(body, "spec", "template", "spec", "replicatedJobs") or ()
        }
        trainer = next((name for name, job in jobs.items() if dig(job, "metadata", "labels", _STEP) == "trainer"), NODE)
        if trainer == NODE or NODE not in jobs or dig(body, "spec", "mlPolicy", "mpi") is None:
            return Runtime(trainer)
        containers = dig(jobs[NODE], "spec", "template", "spec", "containers") or ()
        image = next((each.get("image", "") for each in containers if each["name"] == NODE), "")
        return Runtime(trainer, image, has_mpi_nodes=True)

    @staticmethod
    def assumed(name: str) -> "Runtime":
        """For a dry run, and for a manager that may not read runtimes: as the stock one of this name."""
        return Runtime(LAUNCHER, "the runtime's own image", has_mpi_nodes=True) if name in _STOCK_MPI else Runtime()
