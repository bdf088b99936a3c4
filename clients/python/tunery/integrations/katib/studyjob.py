"""A StudyJob of v1alpha1, and the study config that Katib's client read before there was one."""

import os
from typing import Any

from tunery.errors import InvalidArgumentError
from tunery.integrations.fields import Field
from tunery.integrations.katib import algorithms, templates
from tunery.integrations.katib.collectors import read_collector
from tunery.integrations.katib.config_maps import find_template
from tunery.integrations.katib.placeholders import Placeholders, as_literal, jinja_for
from tunery.integrations.katib.space import own_name, read_parameters
from tunery.studyfile.yaml import Document

_SHARED = "owner optimizationtype optimizationgoal objectivevaluename parameterconfigs"
_SPEC = f"""{_SHARED} studyName requestcount metricsnames workerSpec suggestionSpec earlyStoppingSpec
metricsCollectorSpec nasConfig"""
_WORKER = "image command gpu scheduler mount pullsecret"
_CONFIG = f"""{_SHARED} {_WORKER} name metrics suggestalgorithm defaultsuggestionalgorithm suggestionparameters
autostopalgorithm defaultearlystoppingalgorithm"""


def convert(root: Field, folder: str) -> None:
    study, metadata = root.out.study, root.only("apiVersion kind metadata spec status")["metadata"]
    spec = root["spec"].required()
    suggestion = spec["suggestionSpec"].only("suggestionAlgorithm suggestionParameters requestNumber")
    algorithms.refuse_architecture_search(spec.only(_SPEC), suggestion["suggestionAlgorithm"])
    name = metadata["name"] if metadata["name"].given else spec["studyName"]
    names = _read_search(name, spec, spec["parameterconfigs"])
    if spec["studyName"].text(study["name"]) != study["name"]:
        spec["studyName"].warn(f"the study takes the resource's own name, `{study['name']}`")
    rounds, each = (
        field.whole() if field.given else 0 for field in (spec["requestcount"], suggestion["requestNumber"])
    )
    settings = suggestion["suggestionParameters"].named()
    search_size = algorithms.read_algorithm(suggestion["suggestionAlgorithm"], settings, counted_grid=True)
    stopping = spec["earlyStoppingSpec"].only("earlyStoppingAlgorithm earlyStoppingParameters")
    algorithms.read_early_stopping(stopping["earlyStoppingAlgorithm"], stopping["earlyStoppingParameters"].named())
    spec["requestcount"].becomes("budget")
    _set_budget(spec, rounds * each, each, search_size)

    placeholders = Placeholders(names, study["name"], metadata["namespace"].text())
    worker = spec["workerSpec"].only("retain goTemplate")
    go = worker["goTemplate"].only("rawTemplate templatePath")
    try:
        key = go["templatePath"].text("defaultWorkerTemplate.yaml")
        text = go["rawTemplate"] if go["rawTemplate"].given else find_template(go, folder, "worker-template", "", key)
    except InvalidArgumentError as error:
        templates.leave_out_run(worker, error)
    else:
        manifest = placeholders.from_go(text.becomes("run", "template"))
        templates.add_run(worker, manifest, placeholders, metadata["namespace"])
    read_collector(spec["metricsCollectorSpec"], placeholders)


def convert_config(root: Field, folder: str) -> None:
    names = _read_search(root.only(_CONFIG)["name"], root, root["parameterconfigs"].only("configs")["configs"])
    name = _either(root, "suggestalgorithm", "defaultsuggestionalgorithm")
    settings = root["suggestionparameters"].named()
    # From v0.1.2 on, the client read these from files of their own, and these settings only for a grid.
    if not settings and name.text() == "grid" and (beside := _beside(root, folder, "suggestion-config.yml")):
        settings = beside["suggestionparameters"].named()
    total, parallel, misspelt = (
        settings.pop(key).whole() if key in settings else 0 for key in ("SuggestionNum", "MaxParallel", "MaxParrallel")
    )
    search_size = algorithms.read_algorithm(name, settings, counted_grid=True)
    algorithms.read_early_stopping(_either(root, "autostopalgorithm", "defaultearlystoppingalgorithm"), {})
    root["suggestionparameters"].becomes("budget")
    _set_budget(root, total, parallel or misspelt, search_size)
    if root["command"].given:
        _add_command(root, names)
    elif worker := _beside(root, folder, "worker-config.yml"):
        _add_command(worker.only(_WORKER), names)
    else:
        templates.leave_out_run(root, root["command"].error("there is none, and no worker-config.yml beside the file"))


def _read_search(name: Field, spec: Field, parameters: Field) -> list[str]:
    study = spec.out.study
    study["name"] = name.becomes("name").required().text()
    if spec["owner"].given:
        study["owner"] = spec["owner"].text()
    kind = spec["optimizationtype"]
    study["objective"] = {
        "metric": spec["objectivevaluename"].becomes("objective").required().text(),
        "goal": {"1": "minimize", "2": "maximize"}.get(kind.text()) or kind.word(("minimize", "maximize")),
    }
    if spec["optimizationgoal"].given:
        study["objective"]["target"] = spec["optimizationgoal"].number()
    return read_parameters(parameters, "parametertype", "feasible")


def _set_budget(spec: Field, total: int, parallel: int, search_size: algorithms.SearchSize) -> None:
    budget = {
        "max_trials": min(filter(None, (total, search_size.trials)), default=0),
        "parallel": parallel or search_size.at_once,
    }
    if not budget["max_trials"]:
        spec.warn("the number of trials has no limit; `budget.max_trials` in a study file gives it one")
    if not budget["parallel"]:
        spec.warn("trials run one at a time; `budget.parallel` in a study file changes that")
    if budget := {key: count for key, count in budget.items() if count}:
        spec.out.study["budget"] = budget


def _add_command(worker: Field, names: list[str]) -> None:
    """Katib put `NAME=VALUE` behind the command for each parameter."""
    command = [as_literal(item.text()) for item in worker["command"].becomes("run").required().items()]
    command += [as_literal(f"{name}=") + jinja_for(own_name(name)) for name in names]
    image = worker["image"].becomes("run", "image").required().text()
    run: dict[str, Any] = {"workers": ["kubernetes"], "directory": "none", "image": image, "command": command}
    if worker["gpu"].given and (gpus := worker["gpu"].becomes("run", "resources").whole()):
        run["resources"] = {"gpu": gpus}
    settings: dict[str, Any] = {"kind": "kubernetes"}
    worker.out.study["run"], worker.out.workers["kubernetes"] = run, settings

    def move(field: Field, setting: str, value: object) -> None:
        settings[setting] = value
        field.warn(f"is the worker's setting `{setting}`, which `tunery convert` prints")

    if (scheduler := worker["scheduler"].text("default-scheduler")) != "default-scheduler":
        move(worker["scheduler"], "pod_spec", {"schedulerName": scheduler})
    if worker["pullsecret"].given:
        move(worker["pullsecret"], "pull_secrets", [worker["pullsecret"].text()])
    if (mount := worker["mount"].only("pvc path"))["pvc"].given:
        claim = {"claimName": mount["pvc"].text()}
        move(mount, "volumes", [{"mount_path": mount["path"].required().text(), "persistentVolumeClaim": claim}])


def _either(root: Field, older: str, newer: str) -> Field:
    return root[newer] if root[newer].given else root[older]


def _beside(root: Field, folder: str, name: str) -> Field | None:
    path = os.path.join(folder, name)
    return Field.top(Document.read(path), root.out) if folder and os.path.isfile(path) else None
