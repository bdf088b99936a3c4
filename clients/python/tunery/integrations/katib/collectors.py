"""Katib's metrics collectors, as the study's `metrics` section."""

import posixpath
import re
from typing import Any

from tunery.integrations.fields import Field
from tunery.integrations.katib.placeholders import Placeholders
from tunery.integrations.katib.templates import pod_specs

_KINDS = ("StdOut", "File", "TensorFlowEvent", "Push", "None", "Custom", "PrometheusMetric")
_REGEX_PART = re.compile(
    r"\\Q(?P<quoted>.*?)(?:\\E|\Z)|\\[pP]\{[^}]*\}|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*+\]|\{\d+(?:,\d*)?\}"
    r"|(?P<group>\((?:\?P?<\w+>|(?!\?)))|(?P<brace>[{}])",
    re.DOTALL,
)
_VOLUME = "metrics-volume"


def read_collector(spec: Field, placeholders: Placeholders) -> None:
    """Comes after the `run` section, if there is one."""
    spec.becomes("metrics").only("collector source retain goTemplate")
    metrics = _from_template(spec["goTemplate"], placeholders) if spec["goTemplate"].value else _from_kind(spec)
    if metrics := metrics | spec.out.study.pop("metrics", {}):
        spec.out.study["metrics"] = metrics


def wraps_command(spec: Field) -> bool:
    """Whether Katib runs the program in a shell under this collector."""
    return spec["collector"]["kind"].word(_KINDS, "StdOut") in ("StdOut", "File", "TensorFlowEvent")


def _from_kind(spec: Field) -> dict[str, Any]:
    named = spec["collector"].only("kind customCollector")["kind"]
    source = spec["source"].only("fileSystemPath filter httpGet")
    place = source["fileSystemPath"].only("path kind format")
    kind = named.word(_KINDS, "StdOut")
    if kind in ("Push", "None"):
        named.warn("Katib's own database is not read; report with `tunery.report`, or print a `tunery-report:` line")
        return {"source": "push"}
    if kind == "Custom":
        kind = "File" if place["path"].given and place["kind"].text() != "Directory" else "StdOut"
        named.warn(f"its container is not run; tunery itself reads {'the file' if kind == 'File' else 'the output'}")
    if kind == "PrometheusMetric":
        named.warn("no endpoint is scraped; the program's output is read instead")
    metrics: dict[str, Any] = {}
    path = place["path"].becomes("metrics", "path")
    if kind == "TensorFlowEvent":
        named.warn("the objective must now be a whole tag, with its folder if several have it, as in test/accuracy")
        _mount(spec, folder := path.text("/var/log/katib/tfevent"))
        return {"source": "tensorboard", "path": folder}
    if kind == "File":
        form = place["format"].word(("TEXT", "JSON"), "TEXT").lower()
        metrics = {"source": "file", "path": path.text("/var/log/katib/metrics.log"), "format": form}
        _mount(spec, posixpath.dirname(metrics["path"]))
    formats = source["filter"].only("metricsFormat")["metricsFormat"].becomes("metrics", "patterns")
    if patterns := [_pattern(item.becomes("metrics", "patterns", n)) for n, item in enumerate(formats.items())]:
        objective = spec.out.study["objective"]["metric"]
        if objective.isidentifier() and objective not in ("name", "step"):
            # It never matches, but a metric with a group of its own is kept from the built-in reader.
            patterns.append(f"(?!)(?P<{objective}>)")
        else:
            formats.warn(f"`{objective}=NUMBER` is read as well, on lines that no format matches")
        metrics["patterns"] = patterns
    return metrics


def _pattern(field: Field) -> str:
    """Katib takes the first group for the name, and the second for the value."""
    groups = ["(?P<value>", "(?P<name>"]

    def translate(part: re.Match[str]) -> str:
        if part["group"]:
            return groups.pop() if groups else "(?:"
        if part["brace"] or part["quoted"] is not None:
            return re.escape(part["brace"] or part["quoted"])
        return r"\Z" if part[0] == r"\z" else part[0]

    pattern = _REGEX_PART.sub(translate, field.text()[:10_000])
    if groups:
        raise field.error("needs two groups in brackets: the metric's name, and its value")
    return pattern


def _mount(spec: Field, folder: str) -> None:
    """Katib gives the program that folder as a volume, so an image need not have it."""
    template = spec.out.study.get("run", {}).get("template", {})
    if not (folder := folder.rstrip("/")).startswith("/"):
        return
    for pod in pod_specs(template.get("inline")):
        containers = [each for each in pod["containers"] if isinstance(each, dict)]
        for main in ([each for each in containers if each.get("name") == template.get("container")] or containers)[:1]:
            mounts, volumes = main.get("volumeMounts") or [], pod.get("volumes") or []
            if not (isinstance(mounts, list) and isinstance(volumes, list)):
                continue
            if all(isinstance(each, dict) and str(each.get("mountPath")).rstrip("/") != folder for each in mounts):
                main["volumeMounts"] = [*mounts, {"name": _VOLUME, "mountPath": folder}]
                if not any(isinstance(each, dict) and each.get("name") == _VOLUME for each in volumes):
                    pod["volumes"] = [*volumes, {"name": _VOLUME, "emptyDir": {}}]


def _from_template(template: Field, placeholders: Placeholders) -> dict[str, Any]:
    """Before v1alpha3 a collector was a CronJob. The one for event files is known by its image."""
    text = template["rawTemplate"].text()
    folder = re.search(r"""["'\s](?:-d|--log_dir)["']?\s*[-,]\s*["']?(/(?:\{\{[^{}]*\}\}|[^\s"'])*)""", text)
    if "tfevent" not in text or not folder:
        template.warn("this collector is not run; the program's output is read instead")
        return {}
    template.warn("this collector is not run; tunery itself reads the event files")
    name = r"\{\{-?\s*\.(WorkerID|TrialID|Trial)\s*-?\}\}"
    return {"source": "tensorboard", "path": re.sub(name, placeholders.trial_name(), folder[1])}
