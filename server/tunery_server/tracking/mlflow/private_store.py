"""Copies what a program logged to its trial's private store into the trial's run.

The program's main run is merged into that. Its other runs become children, nested as they were.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput, Metric
from mlflow.entities import Run as MlflowRun
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from tunery_server.tracking.messages import PrivateStore, RunName
from tunery_server.tracking.mlflow.tracker import KEY, PARENT, TrackedRun, Tracker

BESIDE = "logged/"
"""Goes before a name under which the trial's run has something else."""
UPLOAD_SECONDS = 900
_TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"


class UnreadableStoreError(Exception):
    """Trying again would not help."""


@dataclass(frozen=True)
class _LoggedRun:
    run: MlflowRun
    folder: Path
    metrics: list[Metric]
    models: dict[Path, LoggedModel]
    """By their folders."""
    versions: list[ModelVersion]
    """What it registered."""


def copy_store(tracker: Tracker, store: PrivateStore) -> None:
    try:
        logged = _read(Path(store.folder))
    except Exception as error:
        raise UnreadableStoreError(f"MLflow cannot read its store: {error}") from None
    outermost = [each for each in logged.values() if each.run.data.tags.get(PARENT) not in logged]
    # The others are mostly of attempts that were cut off, or of an evaluation.
    main = max(outermost, key=lambda each: (store.objective in each.run.data.metrics, len(each.metrics)), default=None)
    names: dict[str, RunName] = {}
    for run_id, each in logged.items():
        info = each.run.info
        if each is main:
            names[run_id] = store.name
            _merge(tracker, store, each)
        else:
            names[run_id] = RunName(
                experiment=store.name.experiment,
                key=f"{store.name.key}/{each.folder.name.encode().hex()}",
                edition=store.name.edition,
                title=info.run_name or run_id,
                start_time=info.start_time / 1000,
                parent=names.get(each.run.data.tags.get(PARENT, ""), store.name),
            )
            _copy(tracker, tracker.run(names[run_id]), each)


def _read(root: Path) -> dict[str, _LoggedRun]:
    """By id, in the order in which they started.

    The store is a program's to write, so files are taken by where they lie, and never by a path that it gives.
    """
    client, logged = MlflowClient(root.as_uri(), root.as_uri()), []
    model_folders = (meta.parent for meta in root.glob("[0-9]*/models/*/meta.yaml"))
    models = {folder: client.get_logged_model(folder.name) for folder in model_folders}
    versions = client.search_model_versions()
    for folder in (meta.parent for meta in root.glob("[0-9]*/*/meta.yaml")):
        run = client.get_run(folder.name)
        metrics = [each for name in run.data.metrics for each in client.get_metric_history(folder.name, name)]
        own_models = {path: model for path, model in models.items() if model.source_run_id == folder.name}
        if run.info.lifecycle_stage == "active":
            own_versions = [version for version in versions if version.run_id == folder.name]
            logged.append(_LoggedRun(run, folder, metrics, own_models, own_versions))
    return {each.folder.name: each for each in sorted(logged, key=lambda each: each.run.info.start_time)}


def _merge(tracker: Tracker, store: PrivateStore, logged: _LoggedRun) -> None:
    target, data = tracker.run(store.name), logged.run.data
    parameters = {
        name if target.parameters.get(name, value) == value else BESIDE + name: value
        for name, value in data.params.items()
    }
    tags = {name: value for name, value in _own_tags(logged).items() if not target.tags.get(name)}
    metrics = [
        Metric(BESIDE * (each.key in store.taken) + each.key, each.value, each.timestamp, each.step)
        for each in logged.metrics
    ]
    target.write(parameters=parameters, tags=tags, metrics=_once(metrics))
    _copy_files(tracker, target, logged)


def _copy(tracker: Tracker, target: TrackedRun, logged: _LoggedRun) -> None:
    metrics = [Metric(each.key, each.value, each.timestamp, each.step) for each in logged.metrics]
    target.write(parameters=logged.run.data.params, tags=_own_tags(logged), metrics=_once(metrics))
    _copy_files(tracker, target, logged)
    info = logged.run.info
    last_alive = info.end_time or max((each.timestamp for each in metrics), default=info.start_time)
    target.set_status(info.status if info.end_time else "KILLED", last_alive / 1000)


def _own_tags(logged: _LoggedRun) -> dict[str, str]:
    tags = logged.run.data.tags.items()
    return {
        name: value for name, value in tags if name not in (PARENT, "mlflow.runName") and not name.startswith("tunery.")
    }


def _once(metrics: list[Metric]) -> list[Metric]:
    """`log_model` writes a run's values a second time."""
    return list({(each.key, each.step, each.timestamp, repr(each.value)): each for each in metrics}.values())


@contextmanager
def _uploading() -> Iterator[None]:
    """A server answers an upload only once it has passed the file on to its own storage."""
    usual = os.environ[_TIMEOUT]
    os.environ[_TIMEOUT] = str(max(UPLOAD_SECONDS, int(usual)))
    try:
        yield
    finally:
        os.environ[_TIMEOUT] = usual


def _copy_files(tracker: Tracker, target: TrackedRun, logged: _LoggedRun) -> None:
    client = tracker.client
    if logged.run.inputs and logged.run.inputs.dataset_inputs:
        client.log_inputs(target.id, logged.run.inputs.dataset_inputs)
    if any((logged.folder / "artifacts").glob("*")):
        with _uploading():
            client.log_artifacts(target.id, str(logged.folder / "artifacts"))
    new_ids = _copy_models(client, target, logged) if logged.models else {}
    for version in logged.versions:
        _register(client, target, version, new_ids.get(version.model_id or ""))


def _copy_models(client: MlflowClient, target: TrackedRun, logged: _LoggedRun) -> dict[str, str]:
    """By each one's id, that of its copy."""
    new_ids = {}
    copies = client.search_logged_models([target.experiment], f"source_run_id = '{target.id}'")
    outputs = client.get_run(target.id).outputs
    linked = {each.model_id for each in outputs.model_outputs} if outputs else set()
    for folder, model in logged.models.items():
        copy = next((each for each in copies if each.tags.get(KEY) == model.model_id), None)
        tags = model.tags | {KEY: model.model_id}
        copy = copy or client.create_logged_model(
            target.experiment, model.name, target.id, tags, model.params, model.model_type
        )
        if copy.model_id not in linked:
            with _uploading():
                client.log_model_artifacts(copy.model_id, str(folder / "artifacts"))
            client.finalize_logged_model(copy.model_id, "READY" if model.status == "READY" else "FAILED")
            client.log_outputs(target.id, [LoggedModelOutput(copy.model_id, 0)])
        new_ids[model.model_id] = copy.model_id
    return new_ids


def _register(client: MlflowClient, target: TrackedRun, version: ModelVersion, model_id: str | None) -> None:
    """With no alias or stage: which trial should have one is not for the last to say."""
    if any(each.name == version.name for each in client.search_model_versions(f"run_id = '{target.id}'")):
        return
    try:
        client.create_registered_model(version.name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    # Before MLflow 3, a model was one of its run's artifacts.
    path = str(version.source).partition(f"{version.run_id}/")[2].removeprefix("artifacts/")
    source = f"models:/{model_id}" if model_id else f"runs:/{target.id}/{path}"
    client.create_model_version(
        version.name, source, target.id, version.tags, description=version.description, model_id=model_id
    )
