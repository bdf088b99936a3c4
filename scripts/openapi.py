"""Describes the HTTP API in OpenAPI 3.1, from the proto. schemas.py writes the file."""

import json
import re

from proto_schema import COMMENTS, JsonSchema, StudyFileSchema, closed, meanings

from tunery.studyfile import spellings
from tunery.v1.manager_pb2 import DESCRIPTOR
from tunery.v1.spec_pb2 import StudySpec
from tunery_server.api.http.errors import STATUSES

SERVICE = DESCRIPTOR.services_by_name["ManagerService"]
TEXT = {"type": "string"}

ABOUT = """\
Each RPC of tunery.v1.ManagerService is `POST /v1/NAME`. A reply has every field, with null for one that is not set. \
A spec is written as in a study file, or given as the text of one.

A call that writes takes a `request_id`: any text of up to 128 characters that is new for each intended change. \
A repeat within a day gets the first reply and changes nothing, so a 503 or a broken connection can be retried."""

OWN_FORMS = {
    "Double": {"anyOf": [{"type": "number"}, {"enum": ["NaN", "Infinity", "-Infinity"]}]},
    "Duration": {
        "description": "Seconds, or text with units: `90s`, `1h30m`. A reply has seconds, as in `90.5s`.",
        "type": ["string", "number"],
    },
    "FieldMask": {"anyOf": [{"description": "Paths, with commas between.", **TEXT}, {"type": "array", "items": TEXT}]},
    "Timestamp": {"type": "string", "format": "date-time"},
    "Value": {"description": 'Any JSON value. 1, 1.0, "1" and true are four values.'},
}


def reference(name):
    return {"$ref": f"#/components/schemas/{name}"}


def openapi_text():
    field = {"description": "The field to blame, or empty.", **TEXT}
    error = {"code": {"enum": list(STATUSES)}, "message": TEXT, "field": field}
    schemas = {"Error": closed({"error": closed(error, required=error)}, required=["error"]), **OWN_FORMS}
    requests, replies = ApiSchema(schemas, is_reply=False), ApiSchema(schemas, is_reply=True)
    paths = {f"/v1/{method.name}": {"post": operation(method, requests, replies)} for method in SERVICE.methods}
    if both := requests.messages & replies.messages:
        raise SystemExit(f"{min(both)} is in both a request and a reply, and so needs two schemas")
    codes = "; ".join(f"{status} {code}" for code, status in STATUSES.items())
    failure = {
        "description": f"{codes}. A request that is too large is 413 RESOURCE_EXHAUSTED.",
        "content": {"application/json": {"schema": reference("Error")}},
    }
    document = {
        "openapi": "3.1.0",
        "info": {"title": "tunery", "version": "v1", "description": ABOUT},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Error": failure},
            "schemas": dict(sorted(schemas.items())),
        },
    }
    return json.dumps(document, indent=1) + "\n"


def operation(method, requests, replies):
    if method.client_streaming:
        archive = {"description": "A gzip-compressed tar archive.", **TEXT, "format": "binary"}
        request = {"application/gzip": {"schema": archive}}
    else:
        request = {"application/json": {"schema": requests.message(method.input_type)}}
    schema = replies.message(method.output_type)
    reply = {"description": "The reply.", "content": {"application/json": {"schema": schema}}}
    if method.server_streaming:
        reply = {
            "description": "One reply a line. If the stream fails, its last line is an error.",
            "content": {"application/x-ndjson": {"schema": {"anyOf": [schema, reference("Error")]}}},
        }
    comment = COMMENTS[f"{SERVICE.name}.{method.name}"]
    return {
        "operationId": method.name,
        "summary": re.split(r"(?<=\.) ", comment)[0],
        "description": comment,
        "requestBody": {"content": request},
        "responses": {"200": reply, "default": {"$ref": "#/components/responses/Error"}},
    }


class ApiSchema(JsonSchema):
    """Of requests, or of replies. It adds each message and enum to `schemas`, and returns a reference to it."""

    def __init__(self, schemas, *, is_reply):
        self._schemas = schemas
        self._is_reply = is_reply
        self.messages = set()
        """Those that it has described in its own way."""

    def message(self, message):
        name = message.name
        if message.file is StudySpec.DESCRIPTOR.file and message.name != "Code":  # A trial has that, and no file.
            self._schemas[name] = {"description": COMMENTS[name], **self._part_of_a_file(message)}
        elif name not in OWN_FORMS:
            self.messages.add(name)
            properties = {field.name: self._described(field) for field in message.fields}
            schema = closed(properties, required=properties if self._is_reply else None)
            self._schemas[name] = {"description": COMMENTS[name], **schema}
        if name == "StudySpec" and not self._is_reply:
            return {"anyOf": [reference(name), {"description": "The text of a study file.", **TEXT}]}
        return reference(name)

    def enum(self, enum):
        self._schemas[enum.name] = {"description": meanings(enum), **TEXT, "enum": list(spellings.words_of(enum))}
        return reference(enum.name)

    def scalar(self, field):
        return {
            field.TYPE_STRING: TEXT,
            field.TYPE_BOOL: {"type": "boolean"},
            field.TYPE_BYTES: {**TEXT, "contentEncoding": "base64"},
            field.TYPE_DOUBLE: reference("Double"),
            field.TYPE_INT32: {"type": "integer", "format": "int32"},
            field.TYPE_INT64: {"type": "integer", "format": "int64"},
        }[field.type]

    def _described(self, field):
        schema = self.field(field)
        if self._is_reply and not field.is_repeated and (field.has_presence or field.enum_type):
            schema = {"anyOf": [schema, {"type": "null"}]}
        return {"description": COMMENTS[spellings.name_of(field)], **schema}

    def _part_of_a_file(self, message):
        schema = StudyFileSchema().message(message)
        if message.name == "StudySpec":
            # An update gives only what changes.
            del schema["required"]
            schema["properties"]["run"] = {
                "description": COMMENTS["StudySpec.run"],
                **self.message(message.fields_by_name["run"].message_type),
            }
        if message.name == "RunSpec":
            properties = schema["properties"]
            properties["directory_digest"] = {"description": COMMENTS["RunSpec.directory_digest"], **TEXT}
            properties["directory"]["description"] = "A folder's absolute path on the manager's machine. Default: none."
        return schema
