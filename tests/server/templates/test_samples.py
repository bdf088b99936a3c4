from tests.server.search.spaces import categorical, floats, ints
from tunery_server.templates.samples import sample_values, samples, with_ancestors

PARAMETERS = {"n": ints(0, 99), "q": categorical(0, 1), "r": floats(0, 1, when=[{"n": [7]}, {"q": [1]}])}


def test_a_command_is_tried_under_each_alternative_and_under_none():
    points = list(samples(PARAMETERS, sample_values(PARAMETERS), set()))
    seen = {(point["n"] == 7, point["q"], "r" in point) for point in points}
    assert seen == {(False, 0, False), (False, 1, True), (True, 0, True), (True, 1, True)}


def test_the_parents_in_every_alternative_are_ancestors():
    assert with_ancestors({"r"}, PARAMETERS | {"other": ints(0, 1)}) == PARAMETERS
