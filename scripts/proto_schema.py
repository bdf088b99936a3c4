"""JSON Schemas from the proto's descriptors and comments: what all of them share, and the study file's."""

import re
import tempfile
from importlib import resources
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from grpc_tools import protoc

from tunery.studyfile import spellings
from tunery.studyfile.descriptors import FieldVisitor

ROOT = Path(__file__).resolve().parent.parent
TEXT = {"type": ["string", "number", "boolean"]}
AMOUNT = {"type": ["number", "string"]}
REQUIRED = {
    "StudySpec": ["parameters"],
    "Objective": ["metric", "goal"],
    "Parameter": ["type"],
    "Constraint": ["metric"],
}


def read_comments():
    """By `Message`, `Message.field`, `Enum.NUMBER` and `Service.Method`."""
    includes = [f"-I{ROOT / 'proto'}", f"-I{resources.files('grpc_tools') / '_proto'}"]
    sources = [f"tunery/v1/{name}.proto" for name in ("spec", "resources", "manager")]
    with tempfile.NamedTemporaryFile() as out:
        protoc.main(["protoc", *includes, "--include_source_info", f"-o{out.name}", *sources])
        files = FileDescriptorSet.FromString(out.read()).file
    comments = {}
    for file in files:
        for place in file.source_code_info.location:
            text = " ".join(place.leading_comments.split())
            match list(place.path):
                case [4, message]:
                    comments[file.message_type[message].name] = text
                case [4, message, 2, field]:
                    owner = file.message_type[message]
                    comments[f"{owner.name}.{owner.field[field].name}"] = text
                case [5, enum, 2, value]:
                    comments[f"{file.enum_type[enum].name}.{file.enum_type[enum].value[value].number}"] = text
                case [6, service, 2, method]:
                    comments[f"{file.service[service].name}.{file.service[service].method[method].name}"] = text
    return comments


COMMENTS = read_comments()


def meanings(enum):
    return " ".join(
        f"`{word}`: {COMMENTS[f'{enum.name}.{number}']}" for word, number in spellings.words_of(enum).items()
    )


def closed(properties, required=None):
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema if required is None else schema | {"required": list(required)}


class JsonSchema(FieldVisitor):
    def map_of(self, value):
        return {"type": "object", "additionalProperties": value}

    def list_of(self, item):
        return {"type": "array", "items": item}


class StudyFileSchema(JsonSchema):
    def message(self, message):
        match message.name:
            case "Duration":
                return AMOUNT
            case "ValueMap":
                return self.map_of({})
            case "Value" | "ValueList":
                return {}
        properties = {key: self._described(key, field) for key, field in spellings.keys_of(message).items()}
        mapping = closed(properties, REQUIRED.get(message.name))
        if message.name in spellings.SHORTHANDS:
            return {"anyOf": [mapping, {"type": ["string", "boolean"]}]}
        if message.name == "Replicas":
            return {"anyOf": [mapping, {"type": "integer"}]}
        if message.name == "Template":
            return {"anyOf": [mapping, {"type": "string"}, {"type": "object", "required": ["apiVersion", "kind"]}]}
        return mapping

    def single(self, field):
        is_amount = spellings.name_of(field) in spellings.NUMBERS | spellings.CORES | spellings.BYTES
        return AMOUNT if is_amount else super().single(field)

    def enum(self, enum):
        words = [*spellings.words_of(enum), *spellings.SYNONYMS.get(enum.name, {})]
        any_case = "|".join(re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", word) for word in words)
        return {"anyOf": [{"enum": list(spellings.words_of(enum))}, {"type": "string", "pattern": f"^({any_case})$"}]}

    def scalar(self, field):
        if field.type == field.TYPE_STRING:
            # `OMP_NUM_THREADS: 1`, `[sleep, 60]`, `early_stopping: {name: off}`, `directory: false`.
            name = spellings.name_of(field)
            is_loose = field.is_repeated or field.name == "value" or name in (*spellings.NAMES, "RunSpec.directory")
            return TEXT if is_loose else {"type": "string"}
        return {field.TYPE_DOUBLE: AMOUNT, field.TYPE_BOOL: {"type": "boolean"}}.get(field.type, {"type": "integer"})

    def _described(self, key, field):
        name, section = spellings.name_of(field), field.containing_type.name
        description = spellings.DESCRIPTIONS.get(f"{section}.{key}") or COMMENTS[name]
        if field.enum_type:
            description += f" {meanings(field.enum_type)}"
        # A list's second key, such as `objective`, takes one item.
        schema = self.field(field) if key == field.name else self.single(field)
        has_second_key = field.name in spellings.OTHER_KEYS.get(section, {}).values()
        if name == "RunSpec.replicas":
            schema = {"anyOf": [schema, {"type": "integer"}]}
        elif name == "StudySpec.repeats":
            schema = {"anyOf": [{"type": "integer"}, {"type": "string", "pattern": "^[aA][uU][tT][oO]$"}]}
        elif name in spellings.LIST_FORMS:
            schema = {"anyOf": [schema, self.list_of(schema)]}
        elif name in spellings.TEXT_FORMS or (name in spellings.ONE_OR_MANY and not has_second_key):
            schema = {"anyOf": [schema, self.single(field) if field.message_type else {"type": "string"}]}
        return {"description": description, **schema}
