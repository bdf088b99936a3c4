"""Compares and merges specs. Pure."""

from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.message import Message

from tunery.errors import InvalidArgumentError, field_path, hint
from tunery.studyfile.writer import to_dict
from tunery.v1.spec_pb2 import ParameterType, RunSpec, StudySpec
from tunery.values import canonical
from tunery_server.studies.spec import run_section

# Sections whose fields change one by one. The others are replaced whole.
_SECTIONS = ("budget", "run", "metrics")
_AFFECT_RESULTS = {
    "run",
    "run.command",
    "run.shell_command",
    "run.env",
    "run.config",
    "run.setup",
    "run.directory",
    "run.in_place",
    "run.shared",
    "run.image",
    "run.replicas",
    "run.template",
    "run.workdir",
    "run.overrides",
    "metrics.replica",
    "metrics.source",
    "metrics.patterns",
    *(f"metrics.{name}" for name in ("path", "format", "command", "shell_command", "env", "image", "template")),
}
_LEAVE_THE_SEARCH = {"description", "owner", "track", "notify"}
_ADVICE = "give the study another name, or delete it first"
_SHOWN = 80


def differing_paths(old: StudySpec, new: StudySpec) -> list[str]:
    paths = []
    for section in StudySpec.DESCRIPTOR.fields:
        name = section.name
        if name in _SECTIONS and old.HasField(name) and new.HasField(name):  # type: ignore[arg-type]
            before, after = getattr(old, name), getattr(new, name)
            fields = before.DESCRIPTOR.fields_by_name
            paths += [f"{name}.{field}" for field in fields if _get(before, field) != _get(after, field)]
        elif _get(old, name) != _get(new, name):
            paths.append(name)
    return paths


def merged(base: StudySpec, changes: StudySpec, paths: Iterable[str]) -> StudySpec:
    """`base`, with the fields that the paths name taken from `changes`."""
    spec = StudySpec()
    spec.CopyFrom(base)
    for path in paths:
        section, _, field = path.partition(".")
        if path not in _PATHS:
            raise InvalidArgumentError(f"`{path[:_SHOWN]}` cannot be updated; {hint(path, _PATHS)}", "update_mask")
        if field:
            _copy(getattr(changes, section), getattr(spec, section), field)
        else:
            _copy(changes, spec, section)
    return spec


def same_objectives(old: StudySpec, new: StudySpec) -> bool:
    """`target` and `use` aside."""
    return [(o.metric, o.goal) for o in old.objectives] == [(o.metric, o.goal) for o in new.objectives]


def check_update(old: StudySpec, new: StudySpec, *, is_mending: bool) -> None:
    """Refuses what would make the stored trials meaningless. A study `is_mending` while it has only failures."""
    if new.name != old.name:
        raise InvalidArgumentError("a study cannot be renamed", "name")
    if not is_mending and not same_objectives(old, new):
        raise InvalidArgumentError(
            f"of an existing study's objective only `target` and `use` can change; {_ADVICE}", "objectives"
        )
    for name in sorted(old.parameters.keys() | new.parameters.keys()):
        if name not in new.parameters:
            problem = f"cannot be removed from an existing study; {_keep_results(old)}"
            raise InvalidArgumentError(problem, field_path("parameters", name))
        if name not in old.parameters:
            if not new.parameters[name].HasField("default"):
                problem = "can be added to an existing study only with a `default`, the value that its trials ran with"
                raise InvalidArgumentError(
                    f"{problem}; give it one, or {_keep_results(old)}", field_path("parameters", name)
                )
        elif (kind := old.parameters[name].type) != new.parameters[name].type:
            was = ParameterType.Name(kind).rpartition("_")[2].lower()
            raise InvalidArgumentError(
                f"is {was} in the existing study, and cannot change; {_ADVICE}", field_path("parameters", name, "type")
            )


def _keep_results(old: StudySpec) -> str:
    return f"give the study another name and `warm_start: [{old.name}]`, which keeps the results, or delete it first"


def affects_results(old: StudySpec, new: StudySpec) -> bool:
    return _code(old.run) != _code(new.run) or not _AFFECT_RESULTS.isdisjoint(differing_paths(old, new))


def affects_search(old: StudySpec, new: StudySpec) -> bool:
    return not _LEAVE_THE_SEARCH.issuperset(differing_paths(old, new))


def needs_new_snapshot(old: StudySpec, new: StudySpec) -> bool:
    """For an update. One that changes neither what runs nor where keeps the code that is pinned."""
    paths = {path for path in differing_paths(old, new) if path.startswith("run")}
    return not paths.isdisjoint({*_AFFECT_RESULTS, "run.workers", "run.directory_digest"})


def same_program(old: RunSpec, new: RunSpec) -> bool:
    """Whether two `run` sections are equal, but for what their folders hold besides code."""
    sections = [run_section.merged(run, RunSpec(), without=("snapshot", "directory_digest")) for run in (old, new)]
    return sections[0] == sections[1] and _code(old) == _code(new)


def _code(run: RunSpec) -> str:
    return run.snapshot.code.digest or run.directory_digest


def describe(old: StudySpec, new: StudySpec) -> list[str]:
    """What differs, a line each, in the words of a study file."""
    lines = list(_describe((), to_dict(old), to_dict(new)))
    if _code(old.run) != _code(new.run):
        lines.append("run.directory: its content changed")
    elif old.run.snapshot != new.run.snapshot:
        lines.append("run.directory: files other than its code changed")
    return lines


def _describe(path: tuple[str | int, ...], old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _describe((*path, key), old.get(key), new.get(key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from _describe((*path, index), before, after)
    elif canonical(old) != canonical(new):
        yield f"{field_path(*path)}: {_show(old)} -> {_show(new)}"


def _show(value: Any) -> str:
    text = "none" if value is None else canonical(value)
    return text if len(text) <= _SHOWN else text[: _SHOWN - 3] + "..."


def _get(message: Message, field: str) -> Any:
    """None for a field that is not set."""
    return next((value for descriptor, value in message.ListFields() if descriptor.name == field), None)


def _copy(source: Message, target: Message, field: str) -> None:
    if _get(target, field) is not None:
        target.ClearField(field)
    if (value := _get(source, field)) is not None:
        target.MergeFrom(type(target)(**{field: value}))


_PATHS = {
    *StudySpec.DESCRIPTOR.fields_by_name,
    *(f"{name}.{field}" for name in _SECTIONS for field in getattr(StudySpec(), name).DESCRIPTOR.fields_by_name),
}
