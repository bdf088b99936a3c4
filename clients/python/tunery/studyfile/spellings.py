"""Where a study file differs from the proto. A field that is named nowhere here is written as the proto has it."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor

from tunery.v1.spec_pb2 import StudySpec

OTHER_KEYS = {"StudySpec": {"objective": "objectives"}}
"""By message: a second key for a field."""

TEXT_FORMS = dict.fromkeys(("RunSpec.command", "Override.command", "MetricsSpec.command"), "shell_command")
"""A list that may be one string instead, and the field that the string goes to."""

LIST_FORMS = {"Parameter.when": "when_any"}
"""A mapping that may be a list of such mappings instead, and the field that the list goes to."""

OTHER_FORMS = TEXT_FORMS | LIST_FORMS

NOT_IN_FILES = {"RunSpec.directory_digest", "RunSpec.job", "RunSpec.snapshot"}

SHORTHANDS = {"Algorithm": "name", "EarlyStopping": "name", "MetricsSpec": "source"}
"""A section that may be one word, and the field that the word goes to."""

NO_DIRECTORY = {"none", "false"}
"""As `run.directory`, these say that the program needs no folder: its code is in its image."""

ONE_OR_MANY = {
    "StudySpec.objectives",
    "StudySpec.require",
    "StudySpec.constraints",
    "StudySpec.initial",
    "StudySpec.warm_start",
    "StudySpec.notify",
    "RunSpec.workers",
    "RunSpec.secrets",
    "RunSpec.setup",
    "RunSpec.shared",
    "Override.setup",
    "MetricsSpec.patterns",
}
"""Lists that may be written as their only item."""

NUMBERS = {"Parameter.min", "Parameter.max", "Parameter.step", "Parameter.quantum"}
"""`Value` fields that hold only numbers, so that one in quotes is still a number."""

HOLD_TEXT = {"Value", "ValueList", "ValueMap", "Template"}
"""The messages that may be written as any text."""

CORES = {"Resources.cpu"}
BYTES = {"Resources.memory"}
GPUS = {"Resources.gpu"}

NAMES = {"Algorithm.name": {}, "EarlyStopping.name": {"false": "none", "no": "none", "off": "none"}}
"""Text that is read in any letter case, with its synonyms."""

SYNONYMS = {
    "Goal": {"min": "minimize", "minimise": "minimize", "max": "maximize", "maximise": "maximize"},
    "ParameterType": {"integer": "int", "double": "float"},
    "FileFormat": {"jsonl": "json", "ndjson": "json", "tsv": "csv", "txt": "text"},
    "Scale": {"logarithmic": "log"},
}

EXAMPLES = {
    "StudySpec": "{name: digits, objective: ..., parameters: ...}",
    "Objective": "{metric: accuracy, goal: maximize}",
    "Constraint": "{metric: latency, max: 20}",
    "Parameter": "{type: float, min: 0, max: 1} or {type: categorical, values: [a, b]}",
}

DESCRIPTIONS = {
    "StudySpec.objective": "What to optimise. For several, write `objectives`.",
    "Parameter.when": "The parameter is active only while each parameter named here has one of the values listed. "
    "In a list of such mappings, any one is enough.",
    "Budget.max_cost": "The study starts no more trials once their costs add up to this: a time with its unit, such as "
    "`200h`, or with `cost_metric` a number.",
    "RunSpec.command": "The program and its arguments, each a template; or one string, for `sh`.",
    "Override.command": "The program and its arguments, each a template; or one string, for `sh`.",
    "MetricsSpec.command": "For `evaluation`: the program that gives a trial's result, as in `run.command`.",
    "RunSpec.directory": "The program's folder, or `none` for code that is in the image. Default: the file's folder.",
    "RunSpec.replicas": "How many processes a distributed trial has: a number, or one for each role.",
    "Template.file": "The path of such a text.",
}
"""For the schemas, where the proto's comment does not fit the file's key."""

CHANGED_BY_KEY = {"budget", "run", "metrics"}
"""The sections in which a change leaves the keys that it does not give as they are."""


@cache
def name_of(field: FieldDescriptor) -> str:
    """As the tables here have it: `RunSpec.command`."""
    return ".".join(field.full_name.split(".")[-2:])


def keys_of(message: Descriptor) -> dict[str, FieldDescriptor]:
    """The keys that a file may give in a section."""
    hidden = {OTHER_FORMS.get(name_of(field)) for field in message.fields}
    keys = {field.name: field for field in message.fields if field.name not in hidden}
    keys |= {key: keys[name] for key, name in OTHER_KEYS.get(message.name, {}).items()}
    return {key: field for key, field in keys.items() if name_of(field) not in NOT_IN_FILES}


def words_of(enum: EnumDescriptor) -> dict[str, int]:
    """`GOAL_MAXIMIZE` is `maximize`. The value 0 has no word: its key is left out."""
    prefix = enum.values_by_number[0].name.removesuffix("UNSPECIFIED")
    return {value.name.removeprefix(prefix).lower(): value.number for value in enum.values if value.number}


@cache
def is_repeated(field: FieldDescriptor) -> bool:
    # protobuf 6 added `is_repeated`, and 7 removed `label`.
    described: Any = field
    return bool(described.is_repeated if hasattr(field, "is_repeated") else described.label == field.LABEL_REPEATED)


def map_value(field: FieldDescriptor) -> FieldDescriptor | None:
    """The field that describes a map's values; None if `field` is not a map."""
    entry = field.message_type
    return entry.fields_by_name["value"] if entry and entry.GetOptions().map_entry else None


def sections(message: Descriptor = StudySpec.DESCRIPTOR, path: str = "") -> Iterator[tuple[str, Descriptor]]:
    """Every kind of section, with its path: `run.resources`, `parameters.NAME`, and "" for the top level."""
    yield path, message
    for field in dict.fromkeys(keys_of(message).values()):
        entry = map_value(field)
        inner = (entry or field).message_type
        if inner and inner.file is message.file:
            yield from sections(inner, f"{path}.{field.name}{'.NAME' if entry else ''}".lstrip("."))
