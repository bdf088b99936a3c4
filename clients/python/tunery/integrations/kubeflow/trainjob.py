"""An OptimizationJob's template, as the TrainJob that its controller would make for a trial."""

from collections.abc import Collection
from dataclasses import replace

from tunery.integrations.katib import templates
from tunery.integrations.katib.placeholders import Placeholders, jinja_for
from tunery.integrations.kubeflow.fields import StrictField

API_VERSION = "trainer.kubeflow.org/v1alpha1"
VARIABLE_PREFIX = "KUBEFLOW_TRAINER_OPT_"
_READ_STATUS = {"tunery.dev/final-metrics": "status"}
"""Under Kubeflow, a program reports to its TrainJob's status and need not print."""


def add_run(template: StrictField, namespace: StrictField) -> None:
    _check(template.becomes("run").becomes("run", "template").only("metadata spec"))
    study = template.out.study
    whole = {"apiVersion": API_VERSION, "kind": "TrainJob", "metadata": None, "spec": None}
    given = replace(template, value=whole | {key: template[key].value for key in ("metadata", "spec")})
    manifest = Placeholders((), study["name"], namespace.text()).from_literal(given)
    trainer = manifest["spec"]["trainer"] = manifest["spec"].get("trainer") or {}
    trainer["env"] = [*(trainer.get("env") or ()), *_variables(study["parameters"])]
    metadata = manifest.setdefault("metadata", {})
    metadata["annotations"] = (metadata.get("annotations") or {}) | _READ_STATUS
    templates.run_on("trainjob", manifest, {}, namespace)


def _check(template: StrictField) -> None:
    """The cluster checks the rest of the TrainJob when the study is created."""
    for key in "name", "namespace":
        if template["metadata"][key].given:
            raise template["metadata"][key].error(f"a template cannot set its TrainJobs' {key}; remove it")
    template["metadata"]["annotations"].mapping()
    template["spec"].required()["runtimeRef"].required()["name"].required()
    for variable in template["spec"]["trainer"]["env"].items():
        if variable["name"].text().startswith(VARIABLE_PREFIX):
            raise variable["name"].error(f"names that start with {VARIABLE_PREFIX} are for parameters; rename it")


def _variables(parameters: Collection[str]) -> list[dict[str, str]]:
    """Kubeflow's controller keeps a name's letter case, and its proposal has capitals. Programs follow either."""
    capitals = [name.upper() for name in parameters]
    spellings = {name: name for name in parameters}
    spellings |= {name.upper(): name for name in parameters if capitals.count(name.upper()) == 1}
    return [{"name": VARIABLE_PREFIX + spelling, "value": jinja_for(name)} for spelling, name in spellings.items()]
