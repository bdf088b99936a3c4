import pytest

from tests import rig
from tunery import loader
from tunery.studyfile.yaml import Document
from tunery_server.search import Space
from tunery_server.studies.analysis.widening import widened


@pytest.mark.parametrize(
    ("name", "given", "side", "changed"),
    [
        ("lr", "type: float, min: 1e-5, max: 3e-3, scale: log", "max", {"max": 0.03}),
        ("lr", "type: float, min: 1e-5, max: 3e-3, scale: log", "min", {"min": 1e-6}),
        ("lr", "type: float, min: 0.01, max: 0.1", "min", {"min": 0.001}),
        ("x", "type: float, min: 0, max: 1", "min", {"min": -1}),
        ("x", "type: float, min: 100.1, max: 100.2", "max", {"max": 100.3}),
        ("x", "type: float, min: 0.5, max: 0.8, step: 0.1", "min", {"min": 0.2}),
        ("x", "type: float, mean: 0, std: 1", "max", None),
        ("dropout", "type: float, min: 0.1, max: 0.5", "min", {"min": 0}),
        ("dropout", "type: float, min: 0.1, max: 0.5", "max", {"max": 0.75}),
        ("dropout", "type: float, min: 0, max: 0.5", "min", None),
        ("model.momentum", "type: float, min: 0.8, max: 0.99", "max", {"max": 0.999}),
        ("subsample", "type: float, min: 0.4, max: 0.8", "max", {"max": 1}),
        ("subsample", "type: float, min: 0.4, max: 1", "max", None),
        ("layers", "type: int, min: 2, max: 6", "min", {"min": 1}),
        ("layers", "type: int, min: 1, max: 6", "min", None),
        ("ent_coef", "type: float, min: 0, max: 0.1", "min", None),
        ("gae_lambda", "type: float, min: 0.8, max: 1", "max", None),
        ("warmup", "type: int, min: 0, max: 500", "min", None),
        ("width", "type: int, min: 8, max: 256, scale: log", "max", {"max": 1024}),
        ("width", "type: int, min: 48, max: 128, step: 16", "min", {"min": 16}),
        ("batch", "type: discrete, values: [16, 32, 64]", "max", {"values": [16, 32, 64, 128, 256]}),
        ("batch", "type: discrete, values: [2, 4, 8]", "min", {"values": [1, 2, 4, 8]}),
        ("depth", "type: discrete, values: [2, 4, 6]", "max", {"values": [2, 4, 6, 8, 10]}),
        ("dropout", "type: discrete, values: [0, 0.3, 0.6]", "min", None),
        ("true", "type: int, min: 1, max: 4, default: 2, when: {'a:b': ['1.0', 'x, y']}", "max", {"max": 7}),
    ],
)
def test_a_wider_range_keeps_the_rest_of_the_parameter_and_stays_possible(name, given, side, changed):
    def spec(parameter):
        parent = {"type": "categorical", "values": ["1.0", "x, y", "z"]}
        return Space(loader.load(rig.spec(parameters={name: parameter, "a:b": parent})).spec.parameters).normal_form()

    old = Document.parse("old", f"{{{given}}}").data
    line = widened(name, spec(old)[name], side)
    assert (spec(Document.parse("new", line).data[name]) if line else None) == (changed and spec(old | changed))
