"""The five kinds of worker. They differ only in the workload that a job with no template becomes."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from tunery.errors import hint
from tunery_workers.interface import (
    Board,
    CodeLimit,
    Job,
    JobStatus,
    LogChunk,
    RefusedError,
    Template,
    Worker,
    WorkerContext,
    WorkerError,
)
from tunery_workers.kubernetes import kinds
from tunery_workers.kubernetes.client.api import KubernetesApi, as_refusal, ignore_status
from tunery_workers.kubernetes.client.credentials import ClusterCredentials
from tunery_workers.kubernetes.context_guard import ContextGuard
from tunery_workers.kubernetes.lifecycle import JobLifecycle
from tunery_workers.kubernetes.logs.secret_values import SecretValues
from tunery_workers.kubernetes.manifests import code_archive, scripts, volumes
from tunery_workers.kubernetes.manifests.pod_spec import main_container, pod_templates
from tunery_workers.kubernetes.objects.fields import Json
from tunery_workers.kubernetes.objects.labels import owner_label
from tunery_workers.kubernetes.objects.resources import CONFIG_MAPS, Resource
from tunery_workers.kubernetes.outputs.folders import OutputFolders
from tunery_workers.kubernetes.outputs.reader import open_reader
from tunery_workers.kubernetes.outputs.tensorboard import TensorBoards
from tunery_workers.kubernetes.outputs.used_images import UsedImages
from tunery_workers.kubernetes.settings import AdaptDLSettings, KubernetesSettings, TrainJobSettings
from tunery_workers.kubernetes.status.informers import InformerSet
from tunery_workers.kubernetes.submission import policy
from tunery_workers.kubernetes.submission.builder import Submission, SubmissionBuilder
from tunery_workers.kubernetes.submission.submit import WorkloadCreator
from tunery_workers.reading import OutputReader


class KubernetesWorker(Worker[KubernetesSettings]):
    settings_type = KubernetesSettings
    takes_templates = takes_over = has_namespaces = unpacks_for_each_job = True
    kind: ClassVar[kinds.WorkloadKind] = kinds.BatchJob()

    def __init__(self, settings: KubernetesSettings, context: WorkerContext) -> None:
        super().__init__(settings, context)
        self._owner = owner_label(context.scope, context.name)
        self._credentials = ClusterCredentials(settings)
        self._api = KubernetesApi(self._credentials)
        self._images = UsedImages(self._api, self._owner, settings)
        self._outputs = OutputFolders(self._api, self._owner, settings, self._images)
        self._tensorboards = TensorBoards(self._api, self._owner, settings)
        self._secrets = SecretValues(self._api, settings.secrets)

    def check(self, job: Job) -> list[str]:
        return list(self._builder.build(job).warnings)

    def render(self, job: Job) -> dict[str, Any]:
        return self._builder.build(job).manifest

    def code_limit(self) -> CodeLimit:
        return CodeLimit(code_archive.MAX_UNPACKED, code_archive.ADVICE)

    def image_of(self, job: Job) -> str:
        given = job.template or Template()
        own = (main_container(pod["spec"], given.container).get("image") for pod in pod_templates(given.manifest))
        return next(own, "") or job.image or self.settings.image

    def verify(self, job: Job) -> None:
        submission = self._submission(job)
        self._context_guard.check()
        with as_refusal("secrets"):
            self._secrets.read(job.secrets, submission.namespace)
        WorkloadCreator(self._api, submission).verify()

    def submit(self, job: Job) -> None:
        submission = self._submission(job)
        self._context_guard.check()
        self._context_guard.remember(submission.namespace)
        WorkloadCreator(self._api, submission).submit(self._informers, self._outputs)

    def poll(self) -> dict[str, JobStatus]:
        self._context_guard.check()
        if not (statuses := self._lifecycle.poll()):
            self._context_guard.clear()
        return statuses

    def read_log(self, name: str, cursor: str) -> LogChunk:
        return self._lifecycle.read_log(name, None, cursor)

    def read_replica_log(self, name: str, replica: str, cursor: str) -> LogChunk:
        return self._lifecycle.read_log(name, replica, cursor)

    def cancel(self, name: str) -> None:
        self._lifecycle.cancel(name)

    def clean_up(self, name: str) -> None:
        self._context_guard.check()
        self._lifecycle.clean_up(name)
        if not self._informers.records():
            self._context_guard.clear()

    def read_template(self, name: str, key: str, namespace: str) -> str:
        namespace = namespace or self._credentials.namespace
        policy.check_namespace(namespace, self._credentials.namespace, self.settings, "namespace")
        with as_refusal("template.config_map"):
            texts: dict[str, str] = self._api.get(CONFIG_MAPS, namespace, name).get("data") or {}
        if not key and len(texts) == 1:
            return next(iter(texts.values()))
        if key not in texts:
            problem = f"has no key `{key}`" if key else f"has {len(texts)} keys, so name one"
            raise RefusedError(f"the ConfigMap `{name}` {problem}; {hint(key, texts)}", "template.key")
        return texts[key]

    def escape(self, value: str) -> str:
        return scripts.escape(value)

    def output_dir(self, outputs: str) -> str:
        return scripts.OUTPUTS

    def output_location(self, outputs: str, machine: str = "") -> str | None:
        return volumes.location(self.settings.storage, outputs) if self.settings.storage else None

    def why_no_parents(self) -> str:
        return "" if self.settings.storage else "here they end with their Pod; set the worker's `storage`"

    def start_board(self, study: str, image: str) -> Board:
        return self._tensorboards.start(study, image, self._images.find(study, self._namespaces))

    def stop_board(self, study: str) -> None:
        self._tensorboards.stop(study, self._namespaces)

    def open_outputs(
        self, outputs: str, machine: str, is_wanted: Callable[[], bool]
    ) -> AbstractContextManager[OutputReader]:
        return open_reader(self._api, self.settings, outputs, self._images.find(outputs, self._namespaces), is_wanted)

    def delete_outputs(self, outputs: str) -> None:
        if "/" not in outputs:
            self.stop_board(outputs)
        self._outputs.delete(outputs, self._namespaces)

    def secret_values(self) -> list[str]:
        return self._secrets.all()

    def close(self) -> None:
        with suppress(WorkerError):
            self._lifecycle.close()
        self._api.close()

    def _submission(self, job: Job) -> Submission:
        """Unlike a dry run, it may ask the cluster."""
        return replace(self._builder, read_runtime=self._read_runtime).build(job)

    def _read_runtime(self, resource: Resource, namespace: str, name: str) -> Json | None:
        # Trainer itself refuses a job whose runtime is missing.
        with ignore_status(403, 404):
            return self._api.get(resource, namespace, name)
        return None

    @property
    def _builder(self) -> SubmissionBuilder:
        namespace = self._credentials.namespace
        return SubmissionBuilder(
            worker=self.context.name, owner=self._owner, own_kind=self.kind, settings=self.settings, namespace=namespace
        )

    @property
    def _namespaces(self) -> list[str]:
        """Those that its jobs may be in. An empty one stands for all."""
        allowed = self.settings.allow.namespaces
        return [""] if "*" in allowed else sorted({self._credentials.namespace, *allowed})

    @cached_property
    def _context_guard(self) -> ContextGuard:
        return ContextGuard(self.context.home / "kubernetes" / self._owner, self._credentials.server, self._namespaces)

    @cached_property
    def _informers(self) -> InformerSet:
        return InformerSet(self._api, self._owner, self._namespaces, self.context.notify)

    @cached_property
    def _lifecycle(self) -> JobLifecycle:
        return JobLifecycle(self._api, self._informers, self._images, self._secrets, self.settings)


class TFJobWorker(KubernetesWorker):
    takes_replicas, kind = True, kinds.TFJob()


class PyTorchJobWorker(KubernetesWorker):
    takes_replicas, kind = True, kinds.PyTorchJob()


class TrainJobWorker(KubernetesWorker):
    settings_type = TrainJobSettings
    takes_replicas, kind = True, kinds.TrainJob()


class AdaptDLWorker(KubernetesWorker):
    settings_type = AdaptDLSettings
    takes_replicas, kind = True, kinds.AdaptDLJob()
