import pytest

from tunery_server.templates.rules import RequireRule

SPACE = {"a": [0, 1], "b": [0.5], "num-layers": [2], "model.width": [8], "kind": ["x", "y"]}


def read(source):
    rule = RequireRule(source, SPACE)
    return [(dict(each.coefficients), each.operator, each.bound) for each in rule.comparisons], rule.is_linear


@pytest.mark.parametrize(
    ("source", "comparisons"),
    [
        ("a + b <= 1", [({"a": 1, "b": 1}, "<=", 1)]),
        ("2 * (a - 1) > -b / 4 + 10 ** 2", [({"a": -2, "b": -0.25}, "<", -102)]),
        ("0 <= a < b", [({"a": -1}, "<=", 0), ({"a": 1, "b": -1}, "<", 0)]),
        ("[a, b] | sum == 1 and not a >= 1", [({"a": 1, "b": 1}, "==", 1), ({"a": 1}, "<", 1)]),
        ("not (a > 1 or b > 2)", [({"a": 1}, "<=", 1), ({"b": 1}, "<=", 2)]),
        ("num-layers <= model.width", [({"num-layers": 1, "model.width": -1}, "<=", 0)]),
    ],
)
def test_a_linear_rule_is_read_as_its_comparisons(source, comparisons):
    assert read(source) == (comparisons, True)


@pytest.mark.parametrize(
    "source",
    ["a * b <= 1", "1 / a < 2", "a / 0 < 2", "a < 1 or b < 1", "a != b", "not 0 < a < 1", "kind == 'x'", "a ** 2 < 1"],
)
def test_nothing_is_read_from_any_other_rule(source):
    assert read(source) == ([], False)


def test_the_linear_part_of_a_conjunction_is_read():
    assert read("a * b < 1 and a <= 1 and 1 < 2") == ([({"a": 1}, "<=", 1)], False)


def test_a_comparison_needs_the_parameters_that_are_worked_out_up_to_it_and_have_no_default():
    first, second = RequireRule("a <= 1 <= 3 * b | default(2)", SPACE).comparisons
    assert (first.needs, second.needs, second.if_inactive) == ({"a"}, {"a"}, {"b": -6})
