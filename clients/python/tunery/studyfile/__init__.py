"""A study file, or the same mapping as a dict, to and from `StudySpec`.

Only the shape is checked here: keys, types and words. The manager checks the meaning.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tunery.document import Document, read_text
from tunery.errors import InvalidArgumentError
from tunery.studyfile import spellings
from tunery.studyfile.reader import Reader, respell
from tunery.studyfile.writer import to_dict
from tunery.v1.spec_pb2 import Algorithm, RunSpec, StudySpec

__all__ = ["StudyFile", "load", "load_foreign", "read_algorithm", "read_changes", "read_run", "to_dict"]

_NNI_KEYS = {"searchSpace", "searchSpaceFile", "searchSpacePath", "trialCommand", "trainingService", "tuner"}


@dataclass(frozen=True)
class StudyFile:
    spec: StudySpec
    source: str
    """The file's absolute, resolved folder; "" for a dict."""
    _document: Document | None = field(default=None, repr=False, compare=False)
    _renames: tuple[tuple[str, str], ...] = field(default=(), repr=False, compare=False)

    def locate(self, error: InvalidArgumentError) -> InvalidArgumentError:
        """An error that names a field of the proto, in the file's own spelling and at its line."""
        error = InvalidArgumentError(error.problem, respell(error.field, self._renames), error.place)
        return self._document.locate(error) if self._document else error


def load(source: Mapping[str, Any] | str | os.PathLike[str]) -> StudyFile:
    """Reads a dict, or the file at a path. Raises InvalidArgumentError."""
    if isinstance(source, Mapping):
        return _read(source, None, "")
    if not isinstance(source, str | os.PathLike):
        raise InvalidArgumentError(f"a study is a dict or the path of a file, not a {type(source).__name__}")
    document = Document.read(source)
    try:
        return _read(document.data, document, os.path.realpath(os.path.dirname(os.path.expanduser(source))))
    except InvalidArgumentError as error:
        raise document.locate(error) from None


def load_foreign(mapping: Mapping[str, Any], source: str) -> StudyFile:
    """For a study whose author has no right to this machine's files, or to the manager's."""
    reader = Reader()
    file = StudyFile(reader.message(StudySpec.DESCRIPTOR, mapping, ()), source, None, tuple(reader.renames))
    run = file.spec.run
    if run.template.file:
        problem = "no file can be read from here; give the object itself, or a `config_map`"
        raise file.locate(InvalidArgumentError(problem, "run.template.file"))
    if run.directory:
        if run.directory.lower() not in spellings.NO_DIRECTORY:
            raise InvalidArgumentError("no folder can be sent from here; put the code in the image", "run.directory")
        run.ClearField("directory")
    return file


def read_run(mapping: Mapping[str, Any]) -> RunSpec:
    """A `run` section alone."""
    run: RunSpec = Reader().message(RunSpec.DESCRIPTOR, mapping, ("run",))
    _resolve_paths(run, "")
    return run


def read_algorithm(section: str | Mapping[str, Any]) -> Algorithm:
    """An `algorithm` section alone."""
    algorithm: Algorithm = Reader().message(Algorithm.DESCRIPTOR, section, ("algorithm",))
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
    return spec, list(dict.fromkeys(paths))


def _read(data: object, document: Document | None, folder: str) -> StudyFile:
    if isinstance(data, Mapping) and (kind := _foreign_kind(data)):
        problem = f"this is {kind}, not a tunery study file, which has the keys name, objective and parameters"
        raise InvalidArgumentError(problem)
    reader = Reader(document)
    spec: StudySpec = reader.message(StudySpec.DESCRIPTOR, data, ())
    if document and document.typed(("run", "directory")) == "~":
        spec.run.directory = "~"  # To YAML, that is null.
    if spec.HasField("run"):
        _resolve_paths(spec.run, folder)
    source = os.fsencode(folder).decode(errors="backslashreplace")
    return StudyFile(spec, source, document, tuple(reader.renames))


def _foreign_kind(data: Mapping[Any, object]) -> str | None:
    if "apiVersion" in data and "kind" in data:
        return "a Katib file" if "kubeflow.org" in str(data["apiVersion"]) else "a Kubernetes resource"
    if "parameters" in data:
        return None
    if _NNI_KEYS & data.keys() or any(isinstance(value, Mapping) and "_type" in value for value in data.values()):
        return "an NNI file"
    return None


def _resolve_paths(run: RunSpec, folder: str) -> None:
    """With no `folder`, a relative path starts at the working directory, and `directory` has no default."""
    if run.template.file and not (run.template.HasField("inline") or run.template.config_map):
        path = os.path.join(folder, os.path.expanduser(run.template.file))
        try:
            run.template.inline.string_value = read_text(path)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{error.place}: {error.problem}", "run.template.file") from None
        run.template.ClearField("file")
    if run.directory.lower() in spellings.NO_DIRECTORY:
        run.ClearField("directory")
        return
    if not (run.directory or folder) or os.path.isabs(run.directory):
        return
    try:
        run.directory = os.path.realpath(os.path.join(folder, os.path.expanduser(run.directory)))
    except ValueError:
        raise InvalidArgumentError("the folder's path must be UTF-8 text with no NUL", "run.directory") from None
