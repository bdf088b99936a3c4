"""From the proto: the study file's schema, the StudyJob CRD and the OpenAPI file. With --check, fails if stale."""

import io
import json
import re
import sys
import tempfile
from importlib import resources
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from grpc_tools import protoc
from openapi import OpenApi
from ruamel.yaml import YAML

from tunery.studyfile import spellings
from tunery.v1.spec_pb2 import StudySpec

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


def section(message):
    properties = {key: described(key, field) for key, field in spellings.keys_of(message).items()}
    mapping = {"type": "object", "properties": properties, "additionalProperties": False}
    mapping |= {"required": REQUIRED[message.name]} if message.name in REQUIRED else {}
    if message.name in spellings.SHORTHANDS:
        return {"anyOf": [mapping, {"type": ["string", "boolean"]}]}
    if message.name == "Replicas":
        return {"anyOf": [mapping, {"type": "integer"}]}
    if message.name == "Template":
        return {"anyOf": [mapping, {"type": "string"}, {"type": "object", "required": ["apiVersion", "kind"]}]}
    return mapping


def described(key, field):
    name = spellings.name_of(field)
    words = [spellings.DESCRIPTIONS.get(f"{field.containing_type.name}.{key}") or COMMENTS[name]]
    if enum := field.enum_type:
        words += [f"`{word}`: {COMMENTS[f'{enum.name}.{number}']}" for word, number in spellings.words_of(enum).items()]
    if entry := spellings.map_value(field):
        schema = {"type": "object", "additionalProperties": single(entry)}
        schema = {"anyOf": [schema, {"type": "integer"}]} if name == "RunSpec.replicas" else schema
    elif not field.is_repeated or key != field.name:
        schema = single(field)
    else:
        schema = {"type": "array", "items": single(field)}
        has_own_key = field.name in spellings.OTHER_KEYS.get(field.containing_type.name, {}).values()
        if name in spellings.TEXT_FORMS or (name in spellings.ONE_OR_MANY and not has_own_key):
            schema = {"anyOf": [schema, single(field) if field.message_type else {"type": "string"}]}
    return {"description": " ".join(words), **schema}


def single(field):
    name, message = spellings.name_of(field), field.message_type
    if name in spellings.NUMBERS | spellings.CORES | spellings.BYTES or (message and message.name == "Duration"):
        return AMOUNT
    if message and message.name == "ValueMap":
        return {"type": "object", "additionalProperties": {}}
    if message:
        return {} if message.name in ("Value", "ValueList") else section(message)
    if enum := field.enum_type:
        words = [*spellings.words_of(enum), *spellings.SYNONYMS.get(enum.name, {})]
        any_case = "|".join(re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", word) for word in words)
        return {"anyOf": [{"enum": list(spellings.words_of(enum))}, {"type": "string", "pattern": f"^({any_case})$"}]}
    if field.type == field.TYPE_STRING:
        # `OMP_NUM_THREADS: 1`, `[sleep, 60]`, `early_stopping: {name: off}`, `directory: false`.
        is_loose = field.is_repeated or field.name == "value" or name in (*spellings.NAMES, "RunSpec.directory")
        return TEXT if is_loose else {"type": "string"}
    return {field.TYPE_DOUBLE: AMOUNT, field.TYPE_BOOL: {"type": "boolean"}}.get(field.type, {"type": "integer"})


def structural(schema):
    """A CRD has no unions. A key with several forms is described by its fullest, and the controller checks it."""
    forms = schema.get("anyOf", [schema])
    made = {"description": schema["description"]} if "description" in schema else {}
    if "enum" in forms[0]:
        return made | {"type": "string", "pattern": "(?i)" + re.sub(r"\[(.).\]", r"\1", forms[1]["pattern"])}
    if len(forms) == 1 and isinstance(schema.get("type"), str):
        made |= {key: schema[key] for key in ("type", "required") if key in schema}
    else:
        made |= {"x-kubernetes-preserve-unknown-fields": True, "nullable": True}
    if "properties" in forms[0]:
        made["properties"] = {key: structural(each) for key, each in forms[0]["properties"].items()}
    for key in "items", "additionalProperties":
        if isinstance(schema.get(key), dict):
            made[key] = structural(schema[key])
    return made


def crd(study):
    spec = structural(study) | {"description": "A study file, and `suspend`."}
    spec["properties"]["name"]["description"] = "The study is NAMESPACE/NAME. Default: the StudyJob's own name."
    spec["properties"]["suspend"] = {
        "description": "While true, no trial starts. Those that are running finish.",
        "type": "boolean",
    }
    run = spec["properties"]["run"]["properties"]
    run["workers"]["description"] = "The manager's workers that may run it. Default: its first of kind `kubernetes`."
    run["directory"]["description"] = "Only `none`: a StudyJob's code is in its image."
    run["namespace"]["description"] = "Only the StudyJob's own, which is the default."
    document = (yaml := YAML()).load(ROOT / "scripts/studyjob.yaml")
    document["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] = spec
    yaml.width, yaml.representer.ignore_aliases = 4000, lambda _: True
    yaml.dump(json.loads(json.dumps(document)), text := io.StringIO())
    return "# Generated by scripts/schemas.py.\n" + text.getvalue()


def main():
    study = section(StudySpec.DESCRIPTOR)
    heading = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "A tunery study file"}
    whole = heading | study | {"required": ["name", *study["required"]]}
    files = {
        "clients/python/tunery/study.schema.json": json.dumps(whole, indent=1) + "\n",
        "deploy/crd.yaml": crd(study),
        "server/tunery_server/api/http/openapi.json": OpenApi(COMMENTS, section).text(),
    }
    for name, text in files.items():
        if "--check" not in sys.argv:
            (ROOT / name).write_text(text)
        elif (ROOT / name).read_text() != text:
            sys.exit(f"{name} is stale; run `make stubs`")


if __name__ == "__main__":
    main()
