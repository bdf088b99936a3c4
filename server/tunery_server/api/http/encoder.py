"""Replies as JSON. Each message's converter is built once, from its descriptor."""

import base64
import json
import math
import time
from functools import lru_cache
from operator import attrgetter
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from tunery import values
from tunery.studyfile.descriptors import Converter, MessageWriter, unchanged
from tunery.studyfile.writer import to_dict

_JSON = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False, separators=(",", ":"))


def encode(reply: Any) -> bytes:
    """One line."""
    return _JSON.encode(_WRITER.message(reply.DESCRIPTOR)(reply)).encode() + b"\n"


class _ReplyWriter(MessageWriter):
    def mapping(self, message: Descriptor) -> Converter:
        """Every field, with None for one that is not set."""
        getters = [(field.name, self._getter(field)) for field in message.fields]
        return lambda given: {name: get(given) for name, get in getters}

    def scalar(self, field: FieldDescriptor) -> Converter:
        if field.type == field.TYPE_BYTES:
            return lambda data: base64.b64encode(data).decode()
        return _double if field.type == field.TYPE_DOUBLE else unchanged

    def _getter(self, field: FieldDescriptor) -> Converter:
        name, get, convert = field.name, attrgetter(field.name), self.field(field)
        if field.has_presence:
            return lambda message: convert(get(message)) if message.HasField(name) else None
        return get if convert is unchanged else lambda message: convert(get(message))


def _double(number: float) -> float | str:
    return number if math.isfinite(number) else json.dumps(number)


def _timestamp(moment: Any) -> str:
    """Always of one length, so that times sort as text."""
    return f"{_second(moment.seconds)}.{moment.nanos // 1000:06}Z"


@lru_cache(maxsize=1024)
def _second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


def spec_form(spec: Any) -> dict[str, Any]:
    form = to_dict(spec)
    # No file has this key, but without it a spec that is sent back would lose its folder.
    if spec.run.directory_digest:
        form["run"]["directory_digest"] = spec.run.directory_digest
    return form


_WRITER = _ReplyWriter(
    {
        "Duration": lambda duration: duration.ToJsonString(),
        "Timestamp": _timestamp,
        "StudySpec": spec_form,
        "Value": values.decode,
    }
)
