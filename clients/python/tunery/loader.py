"""Loads a study from a dict, from a study file, or from a file of another tuner, which it converts.

Only the shape is checked here: keys, types and words. The manager checks the meaning.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tunery.errors import InvalidArgumentError
from tunery.integrations import formats
from tunery.studyfile import spellings
from tunery.studyfile.reader import SpecReader, respell
from tunery.studyfile.yaml import Document, read_text
from tunery.v1.spec_pb2 import Algorithm, RunSpec, StudySpec, Template
from tunery.warning import warn


@dataclass(frozen=True)
class StudyFile:
    spec: StudySpec
    source: str
    """The file's absolute, resolved folder; "" for a dict."""
    _document: Document | None = field(default=None, repr=False, compare=False)
    _renames: tuple[tuple[str, str], ...] = field(default=(), repr=False, compare=False)
    converted: formats.Converted | None = field(default=None, repr=False, compare=False)
    """Set if the file is another tuner's."""

    def locate(self, error: InvalidArgumentError) -> InvalidArgumentError:
        """An error that names a field of the proto, in the file's own spelling and at its line."""
        error = InvalidArgumentError(error.problem, respell(error.field, self._renames), error.place)
        if not self._document:
            return error
        return self.converted.locate(error, self._document) if self.converted else self._document.locate(error)


def load(source: Mapping[str, Any] | str | os.PathLike[str]) -> StudyFile:
    """Reads a dict, or the file at a path. Another tuner's is converted. Raises InvalidArgumentError."""
    if isinstance(source, Mapping):
        if form := formats.format_of(source):
            return _convert(form, Document.of(dict(source)), "")
        return _read(source, None, "")
    if not isinstance(source, str | os.PathLike):
        raise InvalidArgumentError(f"a study is a dict or the path of a file, not a {type(source).__name__}")
    document = Document.read_one_of(source, formats.format_of)
    folder = os.path.realpath(os.path.dirname(os.path.expanduser(source)))
    if form := formats.format_of(document.data):
        return _convert(form, document, folder)
    try:
        return _read(document.data, document, folder)
    except InvalidArgumentError as error:
        raise document.locate(error) from None


def load_foreign(mapping: Mapping[str, Any], source: str) -> StudyFile:
    """For a study whose author has no right to this machine's files, or to the manager's."""
    reader = SpecReader()
    file = StudyFile(reader.message(StudySpec.DESCRIPTOR, mapping, ()), source, None, tuple(reader.renames))
    run = file.spec.run
    for section, template in ("run", run.template), ("metrics", file.spec.metrics.template):
        if template.file:
            problem = "no file can be read from here; give the object itself, or a `config_map`"
            raise file.locate(InvalidArgumentError(problem, f"{section}.template.file"))
    if run.directory:
        if run.directory.lower() not in spellings.NO_DIRECTORY:
            raise InvalidArgumentError("no folder can be sent from here; put the code in the image", "run.directory")
        run.ClearField("directory")
    return file


def read_run(mapping: Mapping[str, Any]) -> RunSpec:
    """A `run` section alone."""
    run: RunSpec = SpecReader().message(RunSpec.DESCRIPTOR, mapping, ("run",))
    _resolve_paths(run, "")
    return run


def read_algorithm(section: str | Mapping[str, Any]) -> Algorithm:
    """An `algorithm` section alone."""
    algorithm: Algorithm = SpecReader().message(Algorithm.DESCRIPTOR, section, ("algorithm",))
    return algorithm


def read_changes(mapping: Mapping[str, Any]) -> tuple[StudySpec, list[str]]:
    """A partial spec, and the FieldMask paths that it sets. None clears a key or a section.

    Inside `budget`, `run` and `metrics` only the keys given change. Other sections are replaced whole.
    """
    spec = _read(mapping, None, "").spec
    paths = []
    for key, value in mapping.items():
        section = spellings.keys_of(StudySpec.DESCRIPTOR)[key]
        if section.name not in spellings.CHANGED_BY_KEY or value is None or not section.message_type:
            paths.append(section.name)
            continue
        kind = section.message_type.name
        for name in value if isinstance(value, Mapping) else [spellings.SHORTHANDS[kind]]:
            paths += [f"{section.name}.{each}" for each in (name, spellings.TEXT_FORMS.get(f"{kind}.{name}")) if each]
    return spec, with_cost_unit(paths, spec)


def with_cost_unit(paths: Iterable[str], changes: StudySpec) -> list[str]:
    """A new `max_cost` is written with its unit, so it changes `cost_metric` too. Clearing it leaves the unit alone."""
    unique = dict.fromkeys(paths)
    if "budget.max_cost" in unique and changes.budget.HasField("max_cost"):
        unique["budget.cost_metric"] = None
    return list(unique)


def read_sent(data: object, document: Document | None) -> StudyFile:
    """A study as it stands, with no path resolved and no file read. `document` is where `data` came from, if any."""
    if form := formats.format_of(data):
        raise InvalidArgumentError(f"this is {formats.FORMATS[form]}; `tunery convert` makes a study file of it")
    if isinstance(data, Mapping) and "apiVersion" in data and "kind" in data:
        raise InvalidArgumentError(
            "this is a Kubernetes resource, not a tunery study file, which has the keys name, objective and parameters"
        )
    reader = SpecReader(document)
    spec: StudySpec = reader.message(StudySpec.DESCRIPTOR, data, ())
    if document and document.typed(("run", "directory")) == "~":
        spec.run.directory = "~"  # To YAML, that is null.
    return StudyFile(spec, "", document, tuple(reader.renames))


def _read(data: object, document: Document | None, folder: str) -> StudyFile:
    file = read_sent(data, document)
    if file.spec.HasField("run"):
        _resolve_paths(file.spec.run, folder)
    _read_template(file.spec.metrics.template, folder, "metrics")
    return replace(file, source=os.fsencode(folder).decode(errors="backslashreplace"))


def _convert(form: str, document: Document, folder: str) -> StudyFile:
    converted = formats.convert(form, document, folder)
    try:
        file = _read(converted.study, None, folder)
    except InvalidArgumentError as error:
        raise converted.locate(error, document) from None
    warn(converted.warnings)
    return replace(file, _document=document, converted=converted)


def _read_template(template: Template, folder: str, section: str) -> None:
    if template.file and not (template.HasField("inline") or template.config_map):
        try:
            template.inline.string_value = read_text(os.path.join(folder, os.path.expanduser(template.file)))
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{error.place}: {error.problem}", f"{section}.template.file") from None
        template.ClearField("file")


def _resolve_paths(run: RunSpec, folder: str) -> None:
    """With no `folder`, a relative path starts at the working directory, and `directory` has no default."""
    _read_template(run.template, folder, "run")
    if run.directory.lower() in spellings.NO_DIRECTORY:
        run.ClearField("directory")
        return
    if not (run.directory or folder) or os.path.isabs(run.directory):
        return
    try:
        run.directory = os.path.realpath(os.path.join(folder, os.path.expanduser(run.directory)))
    except ValueError:
        raise InvalidArgumentError("the folder's path must be UTF-8 text with no NUL", "run.directory") from None
