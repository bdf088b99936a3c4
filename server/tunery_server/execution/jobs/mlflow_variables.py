"""The variables that have a program log to its trial's private MLflow store.

The manager reads the objective there, and copies the store to the study's tracker. So a trial needs neither a way to
the tracker nor its login, and does not notice when it is down.
"""

import os
import posixpath
from urllib.parse import quote

from tunery.v1.spec_pb2 import METRICS_SOURCE_MLFLOW
from tunery_server.collectors.files import mlflow_store
from tunery_server.studies.spec.definition import Definition, Launch
from tunery_workers import RefusedError

URI = "MLFLOW_TRACKING_URI"


def variables(definition: Definition, launch: Launch, output_dir: str, trial: int, *, is_kept: bool) -> dict[str, str]:
    """The output folder `is_kept` if it outlasts the job. If not, there would be nothing to copy."""
    is_read = launch.metrics.source == METRICS_SOURCE_MLFLOW
    if URI in launch.spec.env and is_read:
        raise RefusedError(
            "`metrics: mlflow` sets this to the trial's own store; use `track` for a server", f"env.{URI}"
        )
    if URI in launch.spec.env or not (is_read or (definition.spec.track and is_kept)):
        return {}
    store = posixpath.join(output_dir, mlflow_store.folder_name(trial))
    own = {URI: f"file://{quote(store)}", "MLFLOW_ALLOW_FILE_STORE": "true", "MLFLOW_RUN_ID": ""}
    # The id of an experiment in another store would fail the program, and MLflow takes no empty one.
    if "MLFLOW_EXPERIMENT_ID" in {*os.environ, *launch.spec.env}:
        own |= {"MLFLOW_EXPERIMENT_ID": "0", "MLFLOW_EXPERIMENT_NAME": "Default"}
    return own
