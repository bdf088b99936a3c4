import pytest

from tests.server.search.spaces import categorical, discrete, floats, ints, ruled, space_of
from tunery.errors import InvalidArgumentError
from tunery.values import canonical, decode


def test_a_space_without_defaults_has_no_default_point():
    assert space_of(x=floats(0, 1)).default_point() is None


def test_defaults_take_their_parameters_types_and_stay_in_the_normal_form():
    space = space_of(a=floats(0, 2, default=1), b=ints(0, 9, default=3.0), c=categorical(1, None, default=None))
    assert canonical(dict(space.defaults)) == '{"a": 1.0, "b": 3, "c": null}'
    assert [decode(form.default) for form in space.normal_form().values()] == [1.0, 3, None]
    assert space_of(**space.normal_form()).defaults == space.defaults


@pytest.mark.parametrize(
    ("parameter", "words"),
    [
        (floats(0, 1, default=2), "2 is out of range; give a value from 0.0 to 1.0"),
        (floats(0, 1, default="x"), "is not a number"),
        (ints(0, 10, step=5, default=4), "the nearest value is 5"),
        (discrete(8, 16, default=12), "12 is not one of the parameter's values"),
        (categorical("adam", "sgd", default="Adam"), 'did you mean `"adam"`'),
    ],
)
def test_a_default_that_the_parameter_cannot_take_is_refused(parameter, words):
    with pytest.raises(InvalidArgumentError, match=words) as caught:
        space_of(x=parameter)
    assert caught.value.field == "parameters.x.default"


def test_active_parameters_without_a_default_take_their_middle_or_first_category():
    space = space_of(
        kind=categorical("a", "b", default="b"),
        only_a=ints(0, 9, default=1, when={"kind": ["a"]}),
        only_b=floats(1e-4, 1e-2, scale="log", when={"kind": ["b"]}),
        size=discrete(8, 16, 32),
        word=categorical("x", "y", "z"),
    )
    assert space.default_point() == {"kind": "b", "only_b": pytest.approx(1e-3), "size": 16, "word": "x"}


def test_the_free_parameters_of_a_linear_rule_take_the_middle_of_what_the_defaults_leave():
    free = {name: floats(0, 1) for name in "bcdefghij"}
    point = ruled(
        "a + " + " + ".join(free) + " <= 1", a=floats(0, 1, default=0.9), z=ints(0, 10), **free
    ).default_point()
    assert point == {"a": 0.9, "z": 5} | dict.fromkeys(free, pytest.approx(0.01, abs=0.006))


def test_a_free_parameter_leaves_its_middle_to_keep_any_other_rule():
    point = ruled("hidden % heads == 0", hidden=ints(1, 99, default=49), heads=ints(2, 10)).default_point()
    assert point == {"heads": 7, "hidden": 49}


def test_defaults_that_break_a_rule_by_themselves_are_refused():
    with pytest.raises(InvalidArgumentError, match=r"require\[1\]: the defaults break this rule \(a=0.7, b=0.6\)"):
        ruled("a > 0", "a + b <= 1", a=floats(0, 1, default=0.7), b=floats(0, 1, default=0.6))


def test_defaults_that_leave_the_others_no_value_are_refused():
    with pytest.raises(InvalidArgumentError, match="no values were found for the other parameters"):
        ruled("a + b <= 1", a=floats(0, 1, default=0.7), b=floats(0.5, 1))
