"""A spec in its normal form: JSON values, under the keys of a study file."""

from decimal import Decimal
from typing import Any

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor

from tunery import values
from tunery.studyfile import spellings, units
from tunery.studyfile.costs import format_cost
from tunery.studyfile.descriptors import Converter, MessageWriter, unchanged
from tunery.studyfile.durations import format_duration
from tunery.v1.spec_pb2 import StudySpec
from tunery.v1.value_pb2 import ValueList


def to_dict(spec: StudySpec) -> dict[str, Any]:
    """`tunery.loader.load` reads the result back to an equal spec, less what no file has."""
    form: dict[str, Any] = _WRITER.message(spec.DESCRIPTOR)(spec)
    if spec.budget.HasField("max_cost"):
        form["budget"]["max_cost"] = format_cost(spec.budget.max_cost, spec.budget.cost_metric)
    return form


class _SpecWriter(MessageWriter):
    def mapping(self, message: Descriptor) -> Converter:
        """Only the fields that are set."""
        file_keys = {spellings.OTHER_FORMS.get(spellings.name_of(field)): field.name for field in message.fields}
        fields = [field for field in message.fields if spellings.name_of(field) not in spellings.NOT_IN_FILES]
        keys = {field: file_keys.get(field.name, field.name) for field in fields}
        converters = {field: self.field(field) for field in fields}
        return lambda given: {
            keys[field]: converters[field](value) for field, value in given.ListFields() if field in keys
        }

    def enum(self, enum: EnumDescriptor) -> Converter:
        word_of = super().enum(enum)
        # A newer manager may send a value that has no word here.
        return lambda number: word_of(number) or number

    def scalar(self, field: FieldDescriptor) -> Converter:
        return units.format_size if spellings.name_of(field) in spellings.BYTES else unchanged


def _listed(listed: ValueList) -> list[Any]:
    return [values.decode(item) for item in listed.values]


_WRITER = _SpecWriter(
    {
        "Value": values.decode,
        "ValueList": _listed,
        "ValueMap": lambda mapped: values.decode_map(mapped.values),
        "Condition": lambda condition: {name: _listed(condition.when[name]) for name in sorted(condition.when)},
        "Duration": lambda duration: format_duration(float(Decimal(duration.ToNanoseconds()) / 10**9)),
    }
)
