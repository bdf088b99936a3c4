"""Loads azure-ai-ml, and keeps it from touching the terminal, the environment and the manager's git repository."""

import functools
import hashlib
import logging
import os
import re
import threading
import warnings
from typing import TYPE_CHECKING, Any

from tunery_workers.azureml.settings import AzureMlSettings

if TYPE_CHECKING:
    from azure.ai.ml import MLClient

_CLOUD_VARIABLE = "AZUREML_CURRENT_CLOUD"
_lock = threading.Lock()


def make_client(settings: AzureMlSettings, credential: Any, transport: Any) -> "MLClient":
    cloud: dict[str, Any] = {"cloud": settings.cloud}
    if metadata := settings.cloud_metadata:
        # The SDK keeps the first definition of a name for the whole process.
        name = f"{settings.cloud}-{hashlib.sha256(metadata.model_dump_json().encode()).hexdigest()[:12]}"
        cloud = {"cloud": name, "cloud_metadata": metadata.model_dump()}
    with _lock:
        client_type, before = _load(), os.environ.get(_CLOUD_VARIABLE)
        try:
            return client_type(
                credential,
                settings.subscription,
                settings.resource_group,
                settings.workspace,
                enable_telemetry=False,
                show_progress=False,
                retry_total=0,
                transport=transport,
                **cloud,
            )
        finally:
            # Other workers, and local trials, would take this cloud for theirs.
            os.environ.pop(_CLOUD_VARIABLE, None)
            if before is not None:
                os.environ[_CLOUD_VARIABLE] = before


def without_signatures(text: str) -> str:
    return re.sub(r"\?[^\s\"']*\bsig=[^\s\"']*", "?***", text)


@functools.cache
def _load() -> "type[MLClient]":
    with warnings.catch_warnings(action="ignore"):
        from azure.ai.ml import MLClient
        from azure.ai.ml.operations import _job_operations

    # No option stops a submit from running git in the current folder, and attaching its remote to the job.
    vars(_job_operations)["get_git_properties"] = dict
    # Many of its loggers have their own level, and their own handler on stderr.
    for name in ["azure", "msal", *logging.root.manager.loggerDict]:
        if name.partition(".")[0] in ("azure", "msal"):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
            logging.getLogger(name).disabled = True
    for name in ("urllib3.connectionpool", "urllib3.connection"):
        logging.getLogger(name).addFilter(_hide_signatures)
    return MLClient


def _hide_signatures(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_signatures(record.getMessage()), ()
    return True
