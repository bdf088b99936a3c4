"""Turns a job into the manifest of its workload, from a template or from the worker's kind."""

import copy
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from tunery_workers.interface import Job, RefusedError, Template
from tunery_workers.kubernetes import kinds
from tunery_workers.kubernetes.kinds import WorkloadKind
from tunery_workers.kubernetes.manifests import code_archive
from tunery_workers.kubernetes.manifests.code_archive import CodeArchive
from tunery_workers.kubernetes.manifests.merge import section
from tunery_workers.kubernetes.manifests.pod_spec import PodSpecBuilder, main_container_names
from tunery_workers.kubernetes.objects.fields import Json, dig, pick
from tunery_workers.kubernetes.objects.labels import JOB, OWNER, PART, STUDY, record_name, study_label
from tunery_workers.kubernetes.objects.resources import Resource
from tunery_workers.kubernetes.record import TRACKING, TrackingSpec
from tunery_workers.kubernetes.settings import KubernetesSettings
from tunery_workers.kubernetes.submission import policy, validation
from tunery_workers.secrets import check_offered
from tunery_workers.wrapping import only_where

RuntimeReader = Callable[[Resource, str, str], Json | None]

NO_STORAGE = "has no `storage`, so what a trial writes to TUNERY_OUTPUT_DIR is lost when its job ends"


@dataclass(frozen=True, kw_only=True)
class Submission:
    job: Job
    manifest: Json
    """For a workload that a client launched, only its kind, namespace and name."""
    labels: Json
    pod_label: str
    archive: CodeArchive | None = None
    warnings: tuple[str, ...] = ()

    @property
    def namespace(self) -> str:
        return str(self.manifest["metadata"]["namespace"])

    @property
    def setting(self) -> str:
        """The part of the study to blame for what the cluster refuses."""
        return "job" if self.job.existing else "template" if self.job.template else ""

    def record(self, resource: Resource) -> Json:
        """The ConfigMap that a `JobRecord` reads."""
        rules = replace(self.job.template or Template(), manifest=None)
        tracking = TrackingSpec(
            resource=resource,
            name=self.manifest["metadata"]["name"],
            pod_label=self.pod_label,
            rules=rules,
            metrics_replica=self.job.metrics_replica,
            secrets=self.job.secrets,
            archive=self.archive.name if self.archive else "",
            containers=main_container_names(self.manifest, rules.container),
        )
        labels = self.labels | {PART: "run"}
        metadata = {"name": record_name(self.job.name), "namespace": self.namespace, "labels": labels}
        return {"metadata": metadata, "data": {TRACKING: tracking.model_dump_json()}}


@dataclass(frozen=True, kw_only=True)
class SubmissionBuilder:
    worker: str
    owner: str
    own_kind: WorkloadKind
    settings: KubernetesSettings
    namespace: str
    confined: bool = False
    """Whether the study has named a namespace, which its templates may then not leave."""
    read_runtime: RuntimeReader = field(default=lambda *_: None)
    """Reads the object that holds a workload's Pod templates. By default it stays unknown."""

    def build(self, job: Job) -> Submission:
        check_offered(self.settings.secrets, job.secrets)
        if job.namespace:
            policy.check_namespace(job.namespace, self.namespace, self.settings, "namespace")
            return replace(self, namespace=job.namespace, confined=True).build(replace(job, namespace=""))
        labels = {OWNER: self.owner, STUDY: study_label(job.outputs), JOB: job.name}
        if job.existing:
            return self._take_over(job, labels)
        if job.template and job.template.manifest is not None:
            with validation.refuse_malformed():
                return self._complete(job, self._checked_template(copy.deepcopy(dict(job.template.manifest))), labels)
        kind, spec = self.own_kind, self.own_kind.default_spec(job, self.settings)
        manifest = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {}, "spec": spec}
        return self._complete(job, manifest, labels)

    def _checked_template(self, manifest: Json) -> Json:
        if not all(isinstance(manifest.get(key), str) for key in ("apiVersion", "kind")):
            raise RefusedError("the object needs an `apiVersion` and a `kind`", "template")
        namespace = dig(manifest, "metadata", "namespace") or self.namespace
        self._check_allowed(manifest["apiVersion"], manifest["kind"], namespace, "template")
        policy.check_manifest(manifest, namespace, self.settings)
        # As `kubectl get -o yaml` prints it, an object has much that only the server may set.
        kept = pick(section(manifest, "metadata"), "namespace", "labels", "annotations")
        return {key: value for key, value in manifest.items() if key != "status"} | {"metadata": kept}

    def _complete(self, job: Job, manifest: Json, labels: Json) -> Submission:
        kind, rules = kinds.kind_of(manifest["apiVersion"], manifest["kind"]), job.template or Template()
        manifest["metadata"] |= {"name": job.name, "namespace": manifest["metadata"].get("namespace") or self.namespace}
        validation.check_container(manifest, rules.container)
        archive = None
        if job.directory and job.command and self._runs_command(job, kind, manifest):
            archive = code_archive.pack(job.directory, self.owner, labels[STUDY])
        wrapper, fields = _for_one_replica(job, kind, manifest)
        runtime = kind.runtime_of(manifest)
        pod_builder = PodSpecBuilder(
            job=replace(job, wrapper=wrapper),
            settings=self.settings,
            labels=labels,
            archive=archive.name if archive else "",
            pod_fields=fields,
            runtime=self.read_runtime(*runtime) if runtime else None,
        )
        is_labelled = kind.complete(manifest, pod_builder, rules.container)
        validation.check_pod_template_is_there(job, manifest)
        pod_builder.add_labels(manifest)
        validation.check_metrics_replica(job.metrics_replica, [name for name in kind.replicas(manifest) if name])
        warnings = kind.warnings(manifest)
        if not self.settings.storage:
            warnings.append(f"the worker `{self.worker}` {NO_STORAGE}")
        if job.directory and not job.command:
            warnings.append("`directory` travels only with the study's own `command`, so write `directory: none`")
        validation.check_conditions(kind, manifest["kind"], rules)
        pod_label = _pod_label(kind, manifest["kind"], rules, is_labelled)
        return Submission(
            job=job, manifest=manifest, labels=labels, pod_label=pod_label, archive=archive, warnings=tuple(warnings)
        )

    def _runs_command(self, job: Job, kind: WorkloadKind, manifest: Json) -> bool:
        """Whether any container takes the job's command, and so needs its folder."""
        scratch, marker = copy.deepcopy(manifest), "archive-of-" + job.name
        pod_builder = PodSpecBuilder(job=job, settings=self.settings, labels={}, archive=marker)
        kind.complete(scratch, pod_builder, job.template.container if job.template else "")
        return marker in str(scratch)

    def _take_over(self, job: Job, labels: Json) -> Submission:
        """The job is named as NAME, KIND/NAME or NAMESPACE/KIND/NAME; an unknown kind as KIND.VERSION.GROUP."""
        *rest, name = job.existing.split("/")
        given = rest.pop() if rest else self.own_kind.name
        namespace = rest.pop() if rest else self.namespace
        known = {kind.name.lower(): kind for kind in kinds.KNOWN}
        if rest or not namespace or not name or not (given.lower() in known or given.count(".") > 1):
            raise RefusedError(
                "name it as NAME, KIND/NAME or NAMESPACE/KIND/NAME, where KIND is one of "
                f"{', '.join(kind.name for kind in kinds.KNOWN)}, or is written as Workflow.v1alpha1.argoproj.io",
                "job",
            )
        if found := known.get(given.lower()):
            api_version, kind_name = found.api_version, found.name
        else:
            kind_name, version, group = given.split(".", 2)
            api_version = f"{group}/{version}"
        self._check_allowed(api_version, kind_name, namespace, "job")
        manifest = {"apiVersion": api_version, "kind": kind_name, "metadata": {"name": name, "namespace": namespace}}
        kind, rules = kinds.kind_of(api_version, kind_name), job.template or Template()
        validation.check_conditions(kind, kind_name, rules)
        pod_label = _pod_label(kind, kind_name, rules, is_labelled=False)
        return Submission(job=job, manifest=manifest, labels=labels, pod_label=pod_label)

    def _check_allowed(self, api_version: str, kind: str, namespace: str, setting: str) -> None:
        own = kinds.KNOWN if isinstance(self.own_kind, kinds.BatchJob) else [self.own_kind]
        allowed = self.settings.allow.kinds
        if allowed is None:
            allowed = tuple(f"{each.name}.{each.api_version.rpartition('/')[0]}" for each in own)
        policy.check_kind(api_version, kind, allowed, setting)
        if self.confined and namespace != self.namespace:
            raise RefusedError(f"the study's jobs must stay in `{self.namespace}`, not `{namespace}`", setting)
        policy.check_namespace(namespace, self.namespace, self.settings, setting)


def _for_one_replica(job: Job, kind: WorkloadKind, manifest: Json) -> tuple[tuple[str, ...], dict[str, str]]:
    """The job's wrapper, made to run only in the replica whose metrics are read, and the Pod's fields that tell it."""
    if not (job.wrapper and (primary := kind.primary(manifest, ()))):
        return job.wrapper, {}
    wanted = job.metrics_replica.lower() or primary
    role, rank = re.fullmatch(r"(.*?)(?:-(\d+))?", wanted).groups("0")  # type: ignore[union-attr]
    fields = {"TUNERY_RANK": kind.rank_field} | ({"TUNERY_ROLE": kind.role_field} if kind.role_field else {})
    return only_where("$TUNERY_ROLE-$TUNERY_RANK", f"{role if kind.role_field else ''}-{rank}", job.wrapper), fields


def _pod_label(kind: WorkloadKind, name: str, rules: Template, is_labelled: bool) -> str:
    """The label by which the job's Pods are found. `is_labelled` says that they get tunery's own labels."""
    if not (label := rules.pod_label or (JOB if is_labelled else kind.pod_label)):
        raise RefusedError(f"name the label in which a {name}'s Pods carry its name", "template.pod_label")
    if not re.fullmatch(r"([-.a-z0-9]{1,253}/)?[A-Za-z0-9][-.\w]{0,62}", label, re.ASCII):
        raise RefusedError("must be a label's key alone, such as `job-name`", "template.pod_label")
    return label
