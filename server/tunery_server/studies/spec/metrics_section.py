"""Checks a study's `metrics` section, and makes a `run` section of its evaluation."""

import posixpath
import re

from tunery.errors import InvalidArgumentError
from tunery.studyfile import spellings
from tunery.studyfile.durations import to_seconds
from tunery.v1 import spec_pb2
from tunery.v1.spec_pb2 import MetricsSpec, RunSpec
from tunery_server.collectors.files import mlflow_store
from tunery_server.collectors.files.relay import FileLocation
from tunery_server.studies.spec.run_section import merged

MAX_PATH = 500
SHORTEST_EVERY = 0.1

_SOURCES = spellings.words_of(spec_pb2.MetricsSource.DESCRIPTOR)
_LIKE_RUN = ("command", "shell_command", "env", "image", "resources", "template", "timeout")
_ONLY_FOR = {
    "path": ("file", "tensorboard"),
    "format": ("file",),
    **dict.fromkeys((*_LIKE_RUN, "every"), ("evaluation",)),
}
_OUTPUT_DIR = re.compile(r"(\{\{ *trial\.output_dir *\}\}|\$TUNERY_OUTPUT_DIR|\$\{TUNERY_OUTPUT_DIR\})(/+|$)")
_NUMBER = re.compile(r"\{\{ *trial\.number *\}\}")


def check(metrics: MetricsSpec) -> None:
    """Also brings it into normal form."""
    metrics.source = metrics.source or spec_pb2.METRICS_SOURCE_STDOUT
    if metrics.source not in _SOURCES.values():
        raise InvalidArgumentError(f"must be one of {', '.join(_SOURCES)}", "metrics.source")
    if metrics.format not in spec_pb2.FileFormat.values():
        raise InvalidArgumentError("must be text, json or csv", "metrics.format")
    for field, _ in metrics.ListFields():
        if metrics.source not in map(_SOURCES.get, sources := _ONLY_FOR.get(field.name, _SOURCES)):
            raise InvalidArgumentError(f"is only for `source: {'` or `'.join(sources)}`", f"metrics.{field.name}")
    has_no_text = metrics.source in (spec_pb2.METRICS_SOURCE_TENSORBOARD, spec_pb2.METRICS_SOURCE_MLFLOW)
    if metrics.patterns and (has_no_text or metrics.format > spec_pb2.FILE_FORMAT_TEXT):
        raise InvalidArgumentError("patterns read only text; remove them", "metrics.patterns")
    if metrics.source == spec_pb2.METRICS_SOURCE_EVALUATION:
        _check_evaluation(metrics)
    elif metrics.source in (spec_pb2.METRICS_SOURCE_FILE, spec_pb2.METRICS_SOURCE_TENSORBOARD):
        metrics.path = _normal_path(metrics.path, is_file=metrics.source == spec_pb2.METRICS_SOURCE_FILE)


def file_location(metrics: MetricsSpec, output_dir: str, trial: int) -> FileLocation:
    path = _NUMBER.sub(str(trial), metrics.path)
    if metrics.source == spec_pb2.METRICS_SOURCE_TENSORBOARD:
        return FileLocation("events", posixpath.join(output_dir, path))
    if metrics.source == spec_pb2.METRICS_SOURCE_MLFLOW:
        return FileLocation("mlflow", posixpath.join(output_dir, mlflow_store.folder_name(trial)))
    return FileLocation("file", "/" if path.startswith("/") else output_dir, path.lstrip("/"))


def in_working_folder(metrics: MetricsSpec, directory: str, working_folder: str, trial: int) -> FileLocation | None:
    """Where else a program with a working folder may write them. It takes that folder for `directory`."""
    inside = MetricsSpec(source=metrics.source, path=metrics.path.removeprefix(f"{directory}/" if directory else ""))
    return None if inside.path.startswith("/") else file_location(inside, working_folder, trial)


def is_common_to_trials(metrics: MetricsSpec, run: RunSpec) -> bool:
    """Whether trials that have one disk would read the same files."""
    return (metrics.path.startswith("/") or is_shared(metrics, run)) and not _NUMBER.search(metrics.path)


def is_shared(metrics: MetricsSpec, run: RunSpec) -> bool:
    return not run.in_place and any(f"{metrics.path}/".startswith(posixpath.join(path, "")) for path in run.shared)


def has_own_container(metrics: MetricsSpec) -> bool:
    return bool(metrics.image) or metrics.HasField("template") or metrics.HasField("resources")


def evaluation_run(metrics: MetricsSpec, training: RunSpec) -> RunSpec:
    """What the evaluation does not say is as in the training, but for its program and its replicas."""
    return merged(training, metrics, without=("command", "shell_command", "template", "replicas", "overrides", "job"))


def as_metrics_field(field: str) -> str:
    """The field to blame for what is wrong with `evaluation_run`."""
    name = field.removeprefix("run.")
    return f"metrics.{name}" if re.split(r"[.\[]", name)[0] in _LIKE_RUN else field


def _check_evaluation(metrics: MetricsSpec) -> None:
    if not (metrics.command or metrics.shell_command.strip() or metrics.HasField("template")):
        problem = 'name the program that scores a trial, as in [python, score.py, "{{ trial.output_dir }}"]'
        raise InvalidArgumentError(problem, "metrics.command")
    if not metrics.HasField("every"):
        return
    if to_seconds(metrics.every) < SHORTEST_EVERY:
        raise InvalidArgumentError(f"must be {SHORTEST_EVERY} s or more", "metrics.every")
    if not (metrics.command or metrics.shell_command):
        problem = (
            "repeats a `command` in the training's own container, and cannot repeat a `template`; "
            "give `metrics.command` too, or remove `every`"
        )
        raise InvalidArgumentError(problem, "metrics.every")


def _normal_path(given: str, *, is_file: bool) -> str:
    path = given[found.end() :] if (found := _OUTPUT_DIR.match(given)) else given
    problems = {
        f"must be printable, and {MAX_PATH} characters at most": len(path) > MAX_PATH or not path.isprintable(),
        "may hold `{{ trial.number }}`, and no other template or variable": re.search(
            r"\{[{%]|\$|^~", _NUMBER.sub("", path)
        ),
        "write `/` between folders, not `\\`": "\\" in path,
        "must not hold `..`; a relative path starts in the trial's own folders": ".." in path.split("/"),
        "name the file, such as `path: metrics.csv`": is_file and posixpath.basename(path) in ("", "."),
        "`*` matches within one name, so write one for each folder in place of `**`": is_file and "**" in path,
        "is a folder, which is searched at any depth; remove the `*`": not is_file and "*" in path,
    }
    if problem := next((text for text, applies in problems.items() if applies), None):
        raise InvalidArgumentError(problem, "metrics.path")
    return "" if (path := posixpath.normpath(path)) == "." else path
