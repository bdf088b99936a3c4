"""Specs are drawn from the proto's descriptors, so a field that is added later is held to the round trip too."""

import json

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message_factory import GetMessageClass
from hypothesis import given
from hypothesis import strategies as st

from tunery import values
from tunery.loader import load
from tunery.studyfile.writer import to_dict
from tunery.v1.spec_pb2 import PARAMETER_TYPE_DISCRETE, StudySpec

text = st.text(max_size=5)
int64 = st.integers(-(2**63), 2**63 - 1)
double = st.floats(allow_nan=False, allow_infinity=False)
number = (int64 | double).map(values.encode)
json_value = st.recursive(
    st.none() | st.booleans() | int64 | double | text,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(text, inner, max_size=2),
    max_leaves=3,
)
BY_NAME = {
    "tunery.v1.Value": json_value.map(values.encode),
    "google.protobuf.Duration": st.builds(
        Duration, seconds=st.integers(0, 3 * 10**9), nanos=st.integers(0, 999).map(lambda ms: ms * 10**6)
    ),
    "tunery.v1.Parameter.min": number,
    "tunery.v1.Parameter.max": number,
    "tunery.v1.Parameter.step": number,
    "tunery.v1.Parameter.quantum": number,
    "tunery.v1.Parameter.default": number,
    "tunery.v1.StudySpec.repeats": st.sampled_from(["auto", 1, 3]).map(values.encode),
    "tunery.v1.Budget.max_cost": st.integers(0, 3 * 10**12).map(lambda ms: ms / 1000),
    "tunery.v1.Algorithm.name": st.sampled_from(["", "tpe"]),
    "tunery.v1.EarlyStopping.name": st.sampled_from(["", "none", "median"]),
    "tunery.v1.RunSpec.directory": text.map(lambda name: f"/{name}"),
    "tunery.v1.RunSpec.directory_digest": st.just(""),
    "tunery.v1.RunSpec.snapshot": st.none(),
    "tunery.v1.RunSpec.job": st.just(""),
    "tunery.v1.Template.inline": text.map(values.encode),
    "tunery.v1.Template.file": st.just(""),
}


def one(field):
    if field.message_type:
        return message(field.message_type)
    if field.enum_type:
        return st.sampled_from([value.number for value in field.enum_type.values])
    return {
        field.TYPE_STRING: text,
        field.TYPE_DOUBLE: double,
        field.TYPE_INT32: st.integers(-(2**31), 2**31 - 1),
        field.TYPE_INT64: int64,
        field.TYPE_BOOL: st.booleans(),
    }[field.type]


def whole_field(field):
    if field.full_name in BY_NAME:
        return BY_NAME[field.full_name]
    if field.message_type and field.message_type.GetOptions().map_entry:
        return st.dictionaries(text, one(field.message_type.fields_by_name["value"]), max_size=2)
    return st.lists(one(field), max_size=2) if field.is_repeated else one(field)


def message(descriptor):
    if descriptor.full_name in BY_NAME:
        return BY_NAME[descriptor.full_name]
    fields = st.fixed_dictionaries({}, optional={field.name: whole_field(field) for field in descriptor.fields})
    return fields.map(lambda given: GetMessageClass(descriptor)(**given))


def well_shaped(spec):
    for run in spec.run, spec.metrics, *spec.run.overrides.values():
        if run.command:
            run.ClearField("shell_command")
    if spec.HasField("run") and not spec.run.directory:
        spec.run.directory = "/srv"
    for parameter in spec.parameters.values():
        if parameter.when:
            parameter.ClearField("when_any")
        if parameter.type == PARAMETER_TYPE_DISCRETE:
            numbers = [value for value in map(values.decode, parameter.values) if type(value) in (int, float)]
            parameter.ClearField("values")
            parameter.values.extend(map(values.encode, numbers))
    return spec


@given(message(StudySpec.DESCRIPTOR).map(well_shaped))
def test_the_normal_form_reads_back_as_a_dict_and_as_a_file(tmp_path_factory, spec):
    assert load(to_dict(spec)).spec == spec
    path = tmp_path_factory.getbasetemp() / "normal.json"
    path.write_text(json.dumps(to_dict(spec), allow_nan=False))
    assert load(path).spec == spec


def test_the_normal_form_is_sorted_and_has_no_digest():
    spec = StudySpec(parameters={name: {} for name in "dbeac"}, run={"directory": "/a", "directory_digest": "ff"})
    assert list(to_dict(spec)["parameters"]) == list("abcde")
    assert to_dict(spec)["run"] == {"directory": "/a"}
