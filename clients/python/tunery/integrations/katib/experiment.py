"""An Experiment: v1beta1, and v1alpha2 and v1alpha3, whose templates are Go's."""

from functools import partial
from typing import Any

from tunery.errors import InvalidArgumentError
from tunery.integrations.fields import Field
from tunery.integrations.katib import algorithms, shell, templates
from tunery.integrations.katib.collectors import read_collector, wraps_command
from tunery.integrations.katib.config_maps import find_template
from tunery.integrations.katib.placeholders import Mutation, Placeholders
from tunery.integrations.katib.space import read_parameters

_SPEC = """objective parameters algorithm earlyStopping parallelTrialCount maxTrialCount maxFailedTrialCount
trialTemplate metricsCollectorSpec nasConfig resumePolicy retainHistoricalData"""
_TEMPLATE = """trialSpec configMap goTemplate trialParameters primaryContainerName primaryPodLabels successCondition
failureCondition retain"""
_COUNTS = {"maxTrialCount": "max_trials", "parallelTrialCount": "parallel", "maxFailedTrialCount": "max_failed"}


def convert(root: Field, folder: str) -> None:
    study, version = root.out.study, root.value["apiVersion"].partition("/")[2]
    metadata, spec = root.only("apiVersion kind metadata spec status")["metadata"], root["spec"].required()
    algorithm = spec["algorithm"].only("algorithmName algorithmSettings")
    algorithms.refuse_architecture_search(spec.only(_SPEC), name := algorithm["algorithmName"])
    study["name"] = metadata["generateName"].text().rstrip("-") or metadata["name"].required().text()
    study["name"] = metadata["name"].becomes("name").text(study["name"])
    study["objective"] = _objective(spec["objective"].required())
    names = read_parameters(spec["parameters"], "parameterType", "feasibleSpace")
    placeholders = Placeholders(names, study["name"], metadata["namespace"].text())

    settings = algorithm["algorithmSettings"].named()
    checkpoints = settings.pop("suggestion_trial_dir", None) if name.text().lower() == "pbt" else None
    placeholders.checkpoints = checkpoints.text().rstrip("/") if checkpoints else ""
    search_size = algorithms.read_algorithm(name, settings, counted_grid=version == "v1alpha2")
    if version != "v1alpha2":
        algorithms.warn_of_sampling(name)
    stopping = spec["earlyStopping"].only("algorithmName algorithmSettings")
    algorithms.read_early_stopping(stopping["algorithmName"], stopping["algorithmSettings"].named())
    study["budget"] = _budget(spec, search_size.trials)
    # Under any policy, a study here can be resumed.
    spec["resumePolicy"].word(("Never", "LongRunning", "FromVolume"), "Never")

    template = spec["trialTemplate"].only(_TEMPLATE)
    # Until v1alpha3 a collector was a job of its own, and left the command alone.
    is_wrapped = version != "v1alpha2" and wraps_command(spec["metricsCollectorSpec"])
    wrap = partial(shell.wrap_commands, template, placeholders) if is_wrapped else None
    if manifest := _manifest(template, placeholders, wrap, folder, is_old=version.startswith("v1alpha")):
        templates.add_run(template, manifest, placeholders, metadata["namespace"])
        if checkpoints:
            _keep_checkpoints(checkpoints, is_replaced=placeholders.checkpoints in placeholders.used)
    read_collector(spec["metricsCollectorSpec"], placeholders)


def _objective(given: Field) -> dict[str, Any]:
    given.becomes("objective").only("type goal objectiveMetricName additionalMetricNames metricStrategies")
    metric = given["objectiveMetricName"].becomes("objective", "metric").required().text()
    objective: dict[str, Any] = {"metric": metric, "goal": given["type"].word(("minimize", "maximize"))}
    if given["goal"].given:
        objective["target"] = given["goal"].number()
    objective["use"] = "best"
    for name, field in given["metricStrategies"].named().items():
        strategy = field.word(("min", "max", "latest"))
        if name == metric and strategy != objective["goal"][:3]:
            objective["use"] = "last"
        if strategy != "latest" and (name != metric or objective["use"] == "last"):
            field.warn(f"a trial's `{name}` is its latest value, not its {strategy}")
    return objective


def _budget(spec: Field, size: int) -> dict[str, int]:
    budget = {own: spec[key].becomes("budget", own).whole() for key, own in _COUNTS.items() if spec[key].given}
    if size and "max_trials" not in budget:
        budget["max_trials"] = size
    budget.setdefault("parallel", 3)
    if "max_failed" not in budget:
        spec["maxFailedTrialCount"].warn("is not set, so the study fails after 5 failures in a row; Katib would go on")
    return budget


def _manifest(
    template: Field, placeholders: Placeholders, wrap: Mutation | None, folder: str, *, is_old: bool
) -> dict[str, Any] | None:
    sources = [key for key in ("trialSpec", "configMap", "goTemplate") if template[key].value]
    if len(sources) > 1 or not (sources or is_old):
        raise template.error("give one of `trialSpec` and `configMap`")
    placeholders.declare(template["trialParameters"])
    go = template["goTemplate"].only("rawTemplate templateSpec")
    if sources == ["trialSpec"]:
        return placeholders.from_object(template["trialSpec"].becomes("run", "template"), wrap)
    if go["rawTemplate"].given:
        return placeholders.from_go(go["rawTemplate"].becomes("run", "template"), wrap)
    is_go = sources != ["configMap"]
    source = (go["templateSpec"] if is_go else template["configMap"]).only(
        "configMapName configMapNamespace templatePath"
    )
    name, key = source["configMapName"], source["templatePath"]
    if not is_go:
        name, key = name.required(), key.required()
    wanted = name.text("trial-template"), source["configMapNamespace"].text(), key.text("defaultTrialTemplate.yaml")
    try:
        text = find_template(source, folder, *wanted).becomes("run", "template")
        return placeholders.from_go(text, wrap) if is_go else placeholders.from_text(text, wrap)
    except InvalidArgumentError as error:
        templates.leave_out_run(template, error)
        return None


def _keep_checkpoints(setting: Field, *, is_replaced: bool) -> None:
    for worker in setting.out.workers.values():
        worker["storage"] = {"size": "1Gi"}
    done = "so the template now names that" if is_replaced else "and the program must be told to use that"
    setting.warn(f"checkpoints are in TUNERY_OUTPUT_DIR, {done}; the worker needs `storage`")
