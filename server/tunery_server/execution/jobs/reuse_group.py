"""With `reuse`, trials of one group may run in the same platform job."""

import hashlib
from typing import Final

from tunery.v1.spec_pb2 import RunSpec
from tunery_server.studies.spec.definition import is_distributed

_NOT_OF_THE_CONTAINER: Final = (
    "workers",
    "command",
    "shell_command",
    "env",
    "config",
    "setup",
    "nni",
    "wandb",
    "timeout",
    "retries",
    "keep_outputs",
)


def study_prefix(uid: str) -> str:
    """How every group of a study begins."""
    return uid[:10]


def group_of(uid: str, spec: RunSpec, takes_templates: bool) -> str:
    """The same for trials that could run in one container; empty for one that needs a job of its own."""
    if spec.job or (takes_templates and spec.HasField("template")) or is_distributed(spec):
        return ""
    container = RunSpec()
    container.CopyFrom(spec)
    for name in _NOT_OF_THE_CONTAINER:
        container.ClearField(name)
    return f"{study_prefix(uid)}-{hashlib.sha256(container.SerializeToString(deterministic=True)).hexdigest()[:8]}"
