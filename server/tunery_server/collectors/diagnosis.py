"""Says why a run's output gave no value, or no sure one, for a metric that its study wants."""

import re
from collections.abc import Iterator

from tunery.v1 import spec_pb2
from tunery_server.collectors.files import mlflow_store
from tunery_server.collectors.files.reader import format_of
from tunery_server.collectors.points.value_filter import ValueFilter
from tunery_server.collectors.readings.phrases import whole_word
from tunery_server.collectors.state import ReaderState
from tunery_server.collectors.text import Collector, TextState

_FORMAT_NAMES = {spec_pb2.FILE_FORMAT_TEXT: "text", spec_pb2.FILE_FORMAT_JSON: "JSON", spec_pb2.FILE_FORMAT_CSV: "CSV"}
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d+\.\d+|\.\d+|\d+)(?:[eE][-+]?\d+)?")
_CAPTURED = r"[-+.\deE]*\d"
_MOST_CONTEXT = 60


def unread(spec: spec_pb2.MetricsSpec, state: ReaderState, metric: str, *, needs_curve: bool) -> str:
    """Why the metric's points cannot be trusted, if they cannot. A best value, or a mean, `needs_curve` whole."""
    if state.log.pushed.has_value(metric):
        return ""
    source = state.files.owners.get(metric) if spec.source == spec_pb2.METRICS_SOURCE_MLFLOW else None
    if source and mlflow_store.run_file_of(source) in state.files.files:
        return f"the MLflow run in which it logged `{metric}` has ended as FAILED"
    for each in _value_filters(state, metric):
        if line := each.unread_last or (each.unread_earlier if needs_curve else ""):
            why = "it is printed in several senses, as" if each.other_topic else "its value is not one number"
            return f"cannot read `{metric}`: {why} in the line `{line}`{_advice(spec, metric, line)}"
    return ""


def mention(spec: spec_pb2.MetricsSpec, state: ReaderState, metric: str) -> str:
    """For a metric that never came: the nearest that the output had."""
    texts = [state.evaluation] if spec.source == spec_pb2.METRICS_SOURCE_EVALUATION else _texts(state)
    line = next((text.mentions[metric] for text in texts if metric in text.mentions), "")
    return line and f"the nearest line is `{line}`{_advice(spec, metric, line)}"


def about_files(spec: spec_pb2.MetricsSpec, state: ReaderState) -> str:
    """What a run's files have to say about a metric that never came."""
    files, is_file = state.files, spec.source == spec_pb2.METRICS_SOURCE_FILE
    if spec.source == spec_pb2.METRICS_SOURCE_MLFLOW:
        nothing = "it logged no metric to the store in MLFLOW_TRACKING_URI, so remove any `mlflow.set_tracking_uri`"
        return "; ".join(filter(None, ("" if files.files else nothing, "nested runs do not count", files.trouble)))
    if not files.files:
        what = f"`{spec.path}`" if is_file else f"event file under `{spec.path or '.'}`"
        where = "" if spec.path.startswith("/") else " in its TUNERY_OUTPUT_DIR"
        return f"it wrote no {what}{where}, or left it empty"
    if not is_file:
        return files.trouble
    formats = " and ".join(sorted({_FORMAT_NAMES[format_of(spec, path)] for path in files.files}))
    has_reports = any(file.count for file in files.files.values())
    how = "was read as" if has_reports else "has no metrics when read as"
    advice = "" if has_reports else "check its content, its encoding and `metrics.format`"
    return "; ".join(filter(None, (f"`{spec.path}` {how} UTF-8 {formats}", files.trouble or advice)))


def pattern_for(metric: str, line: str) -> str:
    """One that has been seen to read the line, or else nothing. It takes the first fraction near the name."""
    if not (spelled := whole_word(metric).search(line)):
        return ""
    at, end = spelled.span()
    numbers = [found for found in _NUMBER.finditer(line) if not at <= found.start() < end]
    ranks = {found: (found[0].lstrip("-").isdigit(), found.start() < at, abs(found.start() - at)) for found in numbers}
    if not numbers or re.match(r",\d", line[(number := min(numbers, key=ranks.__getitem__)).end() :]):
        return ""
    # A group's name cannot hold every metric's.
    is_plain = metric.isidentifier() and metric not in ("name", "value")
    name = _literal(metric) if is_plain else f"(?P<name>{_literal(metric)})"
    value = f"(?P<{metric if is_plain else 'value'}>{_CAPTURED})"
    between = line[end : number.start()] if number.start() >= end else line[number.end() : at]
    parts = (name, _literal(between, any_numbers=True), value)
    pattern = "".join(parts if number.start() >= end else reversed(parts))
    if len(between) > _MOST_CONTEXT:
        return ""
    reports = Collector(spec_pb2.MetricsSpec(patterns=[pattern]), [metric]).read(TextState(), line.encode(), final=True)
    return pattern if [each.metrics.get(metric) for each in reports[0]] == [float(number[0])] else ""


def _literal(text: str, *, any_numbers: bool = False) -> str:
    escaped = re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text).replace("'", ".")
    if any_numbers:
        escaped = re.sub(r"\d+(?:\\\.\d+)?", r"[\\d.]+", escaped).replace(" ", r"\s+")
    return escaped


def _advice(spec: spec_pb2.MetricsSpec, metric: str, line: str) -> str:
    if spec.source == spec_pb2.METRICS_SOURCE_FILE and format_of(spec, spec.path) != spec_pb2.FILE_FORMAT_TEXT:
        return "; write it as in -1234.5"
    if pattern := pattern_for(metric, line):
        return f"; to read it, add `metrics: {{patterns: ['{pattern}']}}`"
    if not whole_word(metric).search(line):
        return "; spell the metric as it is printed"
    return f"; print it as `{metric}=-1234.5`"


def _texts(state: ReaderState) -> list[TextState]:
    return [state.evaluation, state.log, *(file.text for file in state.files.files.values())]


def _value_filters(state: ReaderState, metric: str) -> Iterator[ValueFilter]:
    return (text.printed.admissions[metric] for text in _texts(state) if metric in text.printed.admissions)
