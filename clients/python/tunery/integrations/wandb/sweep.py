"""A whole sweep file, as a study."""

import json
from typing import Any

from tunery.integrations.converted import Converted, literal, name_by_place
from tunery.integrations.wandb import PATHS_VARIABLE
from tunery.integrations.wandb.command import read_command
from tunery.integrations.wandb.fields import SweepField
from tunery.integrations.wandb.space import SweepSpace
from tunery.program import MARKER
from tunery.studyfile.yaml import Document

_KEYS = (
    "name description project entity program command method metric metrics parameters early_terminate run_cap "
    "controller scheduler job image_uri apiVersion kind"
)
_KEYS_OF_STUDIES = (
    "objective",
    "objectives",
    "algorithm",
    "early_stopping",
    "budget",
    "run",
    "require",
    "track",
    "notify",
)
_ALGORITHMS = {"grid": "grid", "random": "random", "bayes": "auto", "custom": "auto"}
_UNRANKED = "trial_number"
"""For a sweep with no metric. A study needs an objective, and equal results would be taken for a fault."""
_MOST_RUNGS = 100


def convert(document: Document, folder: str) -> Converted:
    out = Converted()
    root = SweepField.top(document, out)
    _refuse_what_has_no_counterpart(root)
    root.only(_KEYS)
    method = _method(root)
    space = SweepSpace(root["parameters"].required(), method)
    study = out.study
    study["name"] = root["name"].becomes("name").text() or name_by_place(document, folder, "sweep")
    if description := root["description"].becomes("description").text().strip():
        study["description"] = description
    objectives = _objectives(root, method)
    if len(objectives) > 1:
        study["objectives"] = objectives
    else:
        study["objective"] = objectives[0] if objectives else {"metric": _UNRANKED, "goal": "minimize"}
    study |= {"parameters": space.parameters, "algorithm": _ALGORITHMS[method]}
    if root["early_terminate"].value:
        if not objectives:
            raise root["early_terminate"].error("this needs a `metric` to judge the runs by")
        study["early_stopping"] = _early_stopping(root["early_terminate"].becomes("early_stopping"))
    if root["run_cap"].given:
        study["budget"] = {"max_trials": _count(root["run_cap"].becomes("budget"))}
    elif method != "grid":
        root.warn("the sweep has no `run_cap`, so the study goes on until you stop it, or it has tried every point")
    if not (root["program"].given or root["command"].value):
        out.obstacle = root.error("the sweep has no `program`; add one that names the training script")
        root.warn("the sweep has no `program`, so the study has no `run` section, and clients run its trials")
        return out
    study["run"] = _run(root, space, folder)
    if not objectives:
        study["run"]["setup"] = [f"""printf '{MARKER}{{"metrics": {{"{_UNRANKED}": %s}}}}\\n' $TUNERY_TRIAL"""]
        root.warn("the sweep has no `metric`, so each trial's result is just its number; add one to rank them")
    if "early_stopping" in study:
        # W&B compares runs by how often they have logged the metric, whatever `step` they gave.
        study["metrics"] = {"step": "none"}
    return out


def _refuse_what_has_no_counterpart(root: SweepField) -> None:
    for key in "job", "image_uri":
        if root[key].given:
            raise root[key].error(
                "this is a sweep for W&B Launch, whose jobs tunery cannot run; name the script in `program` instead"
            )
    for key in _KEYS_OF_STUDIES:
        if key in root.mapping():
            raise root[key].error(
                "this is a study file's key, in a W&B sweep; remove it, run `tunery convert`, and add it to the result"
            )


def _method(root: SweepField) -> str:
    method, scheduler = root["method"].becomes("algorithm").word(_ALGORITHMS), root["scheduler"]
    for key in scheduler.unknown_keys("engine"):
        raise scheduler[key].error("tunery cannot run a scheduler of the sweep's own; remove `scheduler`")
    if method == "custom":
        if not scheduler["engine"].given:
            raise root["method"].error("`custom` leaves the search to code of your own; use grid, random or bayes")
        scheduler["engine"].warn(f"tunery's own search takes the place of {scheduler['engine'].text()}")
    return method


def _objectives(root: SweepField, method: str) -> list[dict[str, Any]]:
    one, several = root["metric"].becomes("objective"), root["metrics"].becomes("objectives")
    if one.value and several.value:
        raise several.error("the sweep also has `metric`; keep one")
    if isinstance(several.value, dict):
        raise several.error("this is for a list of several; did you mean `metric`?")
    fields = [one] if one.value else several.items()
    if not fields and _ALGORITHMS[method] == "auto":
        raise one.error(f"this is missing, and the method `{method}` needs it, with a `name` and a `goal`")
    return list(map(_objective, fields))


def _objective(metric: SweepField) -> dict[str, Any]:
    metric.only("name goal target impute impute_while_running")
    objective: dict[str, Any] = {"metric": metric["name"].required().text()}
    objective["goal"] = metric["goal"].word(("minimize", "maximize"), "minimize")
    if not metric["goal"].given:
        metric.warn(f"it has no `goal`, so as in W&B `{objective['metric']}` is minimized")
    if metric["target"].given:
        objective["target"] = metric["target"].number()
    for key, default in {"impute": "worst", "impute_while_running": "false"}.items():
        if metric[key].text(default).lower() != default:
            metric[key].warn("dropped; tunery's search has its own way with failed and running trials")
    return objective


def _early_stopping(field: SweepField) -> dict[str, Any]:
    """W&B's Hyperband has one bracket, and promotes no paused run, so it is successive halving."""
    field.only("type min_iter max_iter s eta strict")["type"].word(["hyperband"])
    eta = field["eta"].number() if field["eta"].given else 3
    if eta % 1 or eta < 2:
        raise field["eta"].error("tunery halves by a whole number, 2 or more; round this")
    settings = {"reduction": int(eta)}
    if field["max_iter"].given and field["s"].given:
        last = _count(field["max_iter"])
        rungs = sum(eta**power <= last for power in range(1, min(_count(field["s"]), _MOST_RUNGS) + 1))
        if not rungs:
            raise field["max_iter"].error(f"this leaves no point at which to stop a run; make it {eta} or more")
        settings |= {"min_reports": int(last // eta**rungs), "rungs": rungs}
        if field["min_iter"].given:
            field["min_iter"].warn("ignored, as by W&B, since `max_iter` and `s` are given")
    elif field["min_iter"].given:
        settings["min_reports"] = first = _count(field["min_iter"])
        if field["max_iter"].given:
            last = _count(field["max_iter"])
            settings["rungs"] = max(sum(first * eta**power < last for power in range(_MOST_RUNGS)), 1)
    else:
        raise field.error("give `min_iter`, or both `max_iter` and `s`")
    if field["strict"].for_program() is False:
        field["strict"].warn("dropped; a trial is judged by its latest value, and not by its best so far")
    return {"name": "asha", "settings": settings}


def _count(field: SweepField) -> int:
    if (count := field.whole()) < 1:
        raise field.error("must be 1 or more")
    return count


def _run(root: SweepField, space: SweepSpace, folder: str) -> dict[str, Any]:
    run = read_command(root, space, folder)
    env = {f"WANDB_{key.upper()}": root[key].text() for key in ("project", "entity") if root[key].given}
    if space.paths:
        env[PATHS_VARIABLE] = json.dumps(space.paths, ensure_ascii=False)
    if env:
        run["env"] = {name: literal(text) for name, text in env.items()} | run.get("env", {})
    return run | {"wandb": True}
