import pytest

from tests.server.search.spaces import categorical, floats, ints, space_of
from tunery.errors import InvalidArgumentError

PARENTS = {"p": categorical(6, 7), "q": categorical(0, 1)}


def either(*alternatives):
    return space_of(**PARENTS, r=ints(3, 4, when=list(alternatives)))


def test_a_point_has_the_parameter_exactly_where_any_alternative_holds():
    space = either({"p": [7]}, {"q": [1]})
    assert space.admit({"p": 6, "q": 1, "r": 3}) == {"p": 6, "q": 1, "r": 3}
    with pytest.raises(InvalidArgumentError, match=r"active only when `p` is in \[7\], or when `q` is in \[1\]"):
        space.admit({"p": 6, "q": 0, "r": 3})
    with pytest.raises(InvalidArgumentError, match="missing"):
        space.admit({"p": 7, "q": 0})


def test_the_normal_form_has_each_alternative_once_in_a_fixed_order():
    assert either({"q": [1]}, {"p": [7]}, {"q": [1]}).normal_form() == either({"p": [7]}, {"q": [1]}).normal_form()
    assert either({"p": [7]}).normal_form() == space_of(**PARENTS, r=ints(3, 4, when={"p": [7]})).normal_form()


@pytest.mark.parametrize(
    ("alternatives", "field", "words"),
    [
        ([{"p": [7]}, {"q": [2]}], "when_any[1].when.q", "2 is not one of"),
        ([{"p": [7]}, {}], "when_any[1]", "names no parameter"),
        ([{"p": [7]}, {"r": [3]}], "when", "cycle"),
        ([{"p": [7]}] * 101, "when_any", "100 alternatives at most"),
    ],
)
def test_a_bad_alternative_is_refused_at_its_place(alternatives, field, words):
    with pytest.raises(InvalidArgumentError, match=words) as caught:
        either(*alternatives)
    assert caught.value.field == f"parameters.r.{field}"


def test_both_forms_of_a_condition_at_once_are_refused():
    both = floats(0, 1, when={"p": [7]})
    both.MergeFrom(floats(0, 1, when=[{"q": [1]}]))
    with pytest.raises(InvalidArgumentError, match="not both"):
        space_of(**PARENTS, r=both)
