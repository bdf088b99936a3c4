"""JSON into requests, led by their descriptors. What a study file can say is read as a study file's."""

import base64
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cache
from typing import Any

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor
from google.protobuf.duration_pb2 import Duration
from google.protobuf.field_mask_pb2 import FieldMask

from tunery import loader, values
from tunery.errors import InvalidArgumentError, field_path, hint
from tunery.studyfile import spellings
from tunery.studyfile.descriptors import GivenField, MessageReader, enum_number, error_at, unexpected
from tunery.studyfile.durations import parse_duration
from tunery.studyfile.reader import SpecReader
from tunery.studyfile.units import describe
from tunery.studyfile.yaml import MAX_BYTES, MAX_VALUES, Document, Keys
from tunery.v1.manager_pb2 import UpdateStudyRequest
from tunery.v1.spec_pb2 import RunSpec, StudySpec

_NOT_FINITE = re.compile(r"nan|[-+]?inf(inity)?", re.IGNORECASE | re.ASCII)
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
MAX_BODY_VALUES = 500_000
"""Reading a value takes some hundred times the two bytes that it may have in a body."""


def parse(body: bytes) -> object:
    """An empty body is an empty mapping."""
    if _has_too_many_values(body):
        raise InvalidArgumentError(f"the body may hold {MAX_BODY_VALUES:,} values at most")
    try:
        return json.loads(body.decode("utf-8-sig").strip() or "{}", object_pairs_hook=_without_repeats)
    except InvalidArgumentError:
        raise
    except UnicodeDecodeError:
        raise InvalidArgumentError("the body is not UTF-8 text") from None
    except json.JSONDecodeError as error:
        raise InvalidArgumentError(f"the body is not JSON: {error}") from None
    except (ValueError, RecursionError):
        raise InvalidArgumentError("the body is nested too deeply, or has a number that is too long") from None


def _has_too_many_values(body: bytes) -> bool:
    def separators(text: bytes) -> int:
        return sum(map(text.count, (b",", b"[", b"{")))

    if separators(body) <= MAX_BODY_VALUES:
        return False
    bare, strings = _STRING.subn(b"", body, count=2 * MAX_BODY_VALUES)
    return strings == 2 * MAX_BODY_VALUES or separators(bare) > MAX_BODY_VALUES


def _count(data: object) -> int:
    pending = [data]
    for each in pending:
        pending += each.values() if isinstance(each, dict) else each if isinstance(each, list) else ()
    return len(pending)


class RequestDecoder(MessageReader):
    """Reads one request."""

    def __init__(self) -> None:
        self._file: loader.StudyFile | None = None

    def message(self, descriptor: Descriptor, data: object, keys: Keys = ()) -> Any:
        message = super().message(descriptor, data, keys)
        if isinstance(message, UpdateStudyRequest) and message.update_mask.paths:
            message.update_mask.paths[:] = loader.with_cost_unit(message.update_mask.paths, message.spec)
        return message

    def locate(self, error: InvalidArgumentError) -> InvalidArgumentError:
        """The manager's error about a spec, in the spelling and at the line that the request has."""
        if self._file and re.split(r"[.\[]", error.field)[0] in StudySpec.DESCRIPTOR.fields_by_name:
            return _by_line(self._file.locate(error))
        return error

    def _given_fields(self, descriptor: Descriptor, data: object, keys: Keys) -> Iterator[GivenField]:
        known, seen = _keys_of(descriptor), set()
        for key, value in self._entries(data, keys).items():
            if (field := known.get(key)) is None:
                raise error_at(f"unknown key; {hint(key, descriptor.fields_by_name)}", (*keys, key[:200]))
            if field in seen:
                raise error_at(f"give `{field.name}` or `{field.json_name}`, not both", keys)
            seen.add(field)
            if value is not None:
                yield field, value, (*keys, key)

    def _entries(self, data: object, keys: Keys) -> dict[str, object]:
        if not isinstance(data, dict):
            raise unexpected("a JSON object", data, keys)
        return data

    def _items(self, field: FieldDescriptor, data: object, keys: Keys) -> list[tuple[object, Keys]]:
        if not isinstance(data, list):
            raise unexpected("a list", data, keys)
        return [(item, (*keys, index)) for index, item in enumerate(data)]

    def _text(self, data: object, keys: Keys) -> str:
        return _checked_text(data, keys)

    def _enum(self, enum: EnumDescriptor, data: object, keys: Keys) -> int:
        """By its word, or by the proto's own name for it."""
        text = _checked_text(data, keys)
        value = enum.values_by_name.get(text)
        return int(value.number) if value else enum_number(enum, text.lower(), text, keys)

    def _scalar(self, field: FieldDescriptor, data: object, keys: Keys) -> object:
        if field.type == field.TYPE_DOUBLE:
            if isinstance(data, float) or (isinstance(data, str) and _NOT_FINITE.fullmatch(data)):
                return float(data)
        elif field.type == field.TYPE_BYTES:
            with suppress(ValueError):
                return base64.b64decode(_checked_text(data, keys), validate=True)
            raise unexpected("base64", data, keys)
        return super()._scalar(field, data, keys)

    def _nested(self, descriptor: Descriptor, data: object, keys: Keys) -> object:
        match descriptor.name:
            case "Value":
                return values.encode(data, field_path(*keys))
            case "Duration":
                duration = Duration()
                duration.FromTimedelta(timedelta(seconds=parse_duration(data, field_path(*keys))))
                return duration
            case "FieldMask":
                return _mask(data, keys)
            case "StudySpec":
                self._file = _study(data)
                return self._file.spec
            case "RunSpec":
                digest = _take_digest(data, keys)
                return _finish(SpecReader().message(descriptor, data, keys), digest)
        if descriptor.file is StudySpec.DESCRIPTOR.file:
            return SpecReader().message(descriptor, data, keys)
        return self.message(descriptor, data, keys)


@cache
def _keys_of(descriptor: Descriptor) -> dict[str, FieldDescriptor]:
    return {key: field for field in descriptor.fields for key in (field.name, field.json_name)}


def _study(data: object) -> loader.StudyFile:
    document = None
    try:
        if isinstance(data, str):
            document = _document(_checked_text(data, ("spec",)))
            data = document.data
        elif _count(data) > MAX_VALUES:
            raise InvalidArgumentError(f"a study may hold {MAX_VALUES:,} values at most", "spec")
        digest = _take_digest(data.get("run"), ("run",)) if isinstance(data, dict) else ""
        file = loader.read_sent(data, document)
    except InvalidArgumentError as error:
        raise _by_line(document.locate(error) if document else error) from None
    if file.spec.HasField("run"):
        _finish(file.spec.run, digest)
    return file


def _document(text: str) -> Document:
    if len(text.encode()) > MAX_BYTES:
        raise InvalidArgumentError("the text is larger than a study file's limit of 1 MiB", "spec")
    text, name = re.sub("\r\n?", "\n", text.removeprefix("\ufeff")), "spec.yaml"
    with suppress(ValueError, RecursionError):
        json.loads(text)
        name = "spec.json"
    if (document := Document.parse(name, text)).data is None:
        raise InvalidArgumentError("the text is empty, or has only comments", "spec")
    return document


def _by_line(error: InvalidArgumentError) -> InvalidArgumentError:
    """The text has no file's name."""
    return InvalidArgumentError(error.problem, error.field, re.sub(r"^spec\.\w+:", "line ", error.place))


def _take_digest(run: object, keys: Keys) -> str:
    """The one key that a request has and a file has not."""
    return _checked_text(run.pop("directory_digest", ""), (*keys, "directory_digest")) if isinstance(run, dict) else ""


def _finish(run: RunSpec, digest: str) -> RunSpec:
    run.directory_digest = digest
    if run.directory.lower() in spellings.NO_DIRECTORY:
        run.ClearField("directory")
    return run


def _mask(data: object, keys: Keys) -> FieldMask:
    """A path names a key of the study file, which may stand for another field, or for two."""
    items = data if isinstance(data, list) else _checked_text(data, keys).split(",")
    paths = []
    for item in items:
        path = re.sub("(?<=[a-z])[A-Z]", lambda letter: f"_{letter[0].lower()}", _checked_text(item, keys).strip())
        paths.append(spellings.OTHER_KEYS["StudySpec"].get(path, path))
        name, _, key = path.partition(".")
        section = getattr(StudySpec.DESCRIPTOR.fields_by_name.get(name), "message_type", None)
        if section and (other_form := spellings.TEXT_FORMS.get(f"{section.name}.{key}")):
            paths.append(f"{name}.{other_form}")
    return FieldMask(paths=paths)


def _checked_text(data: object, keys: Keys) -> str:
    if not isinstance(data, str):
        raise unexpected("text", data, keys)
    if not data.isascii() and re.search("[\ud800-\udfff]", data):
        raise error_at("a \\u escape here is only half of a character", keys)
    return data


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(mapping := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidArgumentError(f"the key {describe(key)} is given twice; keep one")
    return mapping
