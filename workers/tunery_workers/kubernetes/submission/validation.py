"""Refuses a template, or a study's settings, that cannot work with the workload."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import jmespath

from tunery.errors import hint
from tunery_workers.interface import Job, RefusedError, Template
from tunery_workers.kubernetes import kinds
from tunery_workers.kubernetes.kinds.kind import WorkloadKind, find_replica
from tunery_workers.kubernetes.manifests import scripts
from tunery_workers.kubernetes.manifests.pod_spec import pod_templates
from tunery_workers.kubernetes.objects.fields import Json


def check_conditions(kind: WorkloadKind, name: str, rules: Template) -> None:
    for field, expression, phase in ("success", rules.success, "Succeeded"), ("failure", rules.failure, "Failed"):
        if not expression and kind is kinds.OTHER:
            problem = f"say when a {name} has ended, such as `{field}: status.phase == '{phase}'`"
            raise RefusedError(problem, f"template.{field}")
        try:
            if expression:
                jmespath.search(expression, {})
        except (jmespath.exceptions.JMESPathTypeError, RecursionError):
            pass  # A real object may have what the empty one lacks.
        except jmespath.exceptions.JMESPathError as error:
            problem = " ".join(str(error).rstrip("^ ").split())
            raise RefusedError(f"is not JMESPath: {problem}", f"template.{field}") from None


def check_pod_template_is_there(job: Job, manifest: Json) -> None:
    """Of a completed manifest, in which each Pod template has got tunery's mounts."""
    lacks, advice = f"this {manifest['kind']} has no Pod template", "use a kind of object that has one"
    if job.wrapper and scripts.OUTPUTS not in str(manifest):
        problem = f"{lacks}, whose command could be made to serve this source"
        raise RefusedError(f"{problem}; print or push the metrics instead", "metrics.source")
    if job.prelude and scripts.OUTPUTS not in str(manifest):
        raise RefusedError(f"{lacks}, in which `config`, `setup`, `nni` and `wandb` could act; {advice}", "template")
    if job.parent and scripts.STUDY not in str(manifest):
        raise RefusedError(f"{lacks}, in which a parent's outputs would be copied; {advice}", "template")


def check_metrics_replica(wanted: str, replicas: Sequence[str]) -> None:
    if wanted and len(replicas) > 1 and not find_replica(wanted, replicas):
        raise RefusedError(f"the job has no replica `{wanted}`; {hint(wanted, replicas)}", "metrics.replica")


def check_container(manifest: Json, name: str) -> None:
    names = [each["name"] for template in pod_templates(manifest) for each in template["spec"]["containers"]]
    if name and names and name not in names:
        raise RefusedError(f"the template has no container `{name}`; {hint(name, names)}", "template.container")


@contextmanager
def refuse_malformed() -> Iterator[None]:
    """The API server checks a template in full, but only after it has been completed."""
    try:
        yield
    except KeyError as error:
        raise RefusedError(f"the object lacks `{error.args[0]}` where its kind needs it", "template") from None
    except (AttributeError, TypeError):
        raise RefusedError(
            "the object has a list, a mapping or a number where its kind needs another; check its indentation",
            "template",
        ) from None
