import pytest

from tunery.errors import InvalidArgumentError
from tunery_server.templates import read_rules


def holds(study, source, **values):
    (rule,) = read_rules([source], study.space)
    return rule(study.point | values)


@pytest.mark.parametrize(
    "source",
    [
        "0.1 * n == 0.3",
        "n * 0.1 == 0.3",
        "3.3 - n == 0.3",
        "0.3 / n == 0.1",
        "-lr * 3 == -0.3",
        "lr ** 2 == 0.01",
        "lr * 10 ** -5 == 0.000001",
        "((lr - 0.2) | abs) * 3 == 0.3",
        "[lr, 0.2] | sum == 0.3",
        "(n * lr) // lr == 3 and (n * lr) % lr == 0",
        "(n ** 2 // 2) is integer and lr ** 0.5 > lr ** 1000",
        "x + 'c' == 'a bc' and lr + 1e308 * 1 > 0",
    ],
)
def test_arithmetic_is_decimal_wherever_the_parameter_stands(study, source):
    assert holds(study, source, lr=0.1)


@pytest.mark.parametrize(
    ("form", "other", "expected"),
    [
        ("{} or {}", "lr < 0.1", True),
        ("{} and {}", "lr < 0.1", False),
        ("{} and {}", "lr > 0.1", True),
        ("not ({} or {})", "lr < 0.1", True),
        ("not ({} or {})", "lr > 0.1", False),
        ("not ({} and {})", "lr > 0.1", True),
    ],
)
@pytest.mark.parametrize("inactive", ["momentum < 0.9", "nesterov"])
def test_a_rule_holds_unless_it_is_broken_whatever_an_inactive_parameter_were(study, form, inactive, other, expected):
    assert holds(study, form.format(inactive, other)) is expected
    assert holds(study, form.format(other, inactive)) is expected


@pytest.mark.parametrize("source", ["(momentum or 0) > 0.5", "momentum | default(0) > 0.5", "momentum is defined"])
def test_a_rule_can_say_what_stands_for_an_inactive_parameter(study, source):
    assert not holds(study, source)
    assert holds(study, source, **study.sgd)


def test_a_rule_is_tried_out_where_its_parameter_is_active(study):
    study.add("decay", ["slow"], {"nesterov": [False]})
    with pytest.raises(InvalidArgumentError, match="cannot be worked out with decay='slow'"):
        read_rules(["decay > 1"], study.space)


def test_a_comparison_that_is_never_reached_counts_as_work(study, monkeypatch):
    monkeypatch.setattr("tunery_server.templates.rules._MAX_WORK_OF_ALL", 1000)
    with pytest.raises(InvalidArgumentError, match="too much work together"):
        read_rules([" or ".join(["lr > 0"] * 11)], study.space)
