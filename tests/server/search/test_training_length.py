import pytest

from tunery_server.search.forecast import Curve, Finished
from tunery_server.search.training_length import aligned


def peer(length, every=1, **point):
    steps = range(every, length + 1, every)
    return point, Finished(Curve(steps, [1.0] * len(steps)), 1.0)


def ends(point, *peers):
    return [each.curve.steps[-1] for each in aligned(point, peers)]


def test_one_trial_is_enough_where_a_parameter_is_its_very_length():
    assert ends({"layers": 2, "epochs": 30}, peer(10, layers=3, epochs=10)) == [30]
    assert ends({"epochs": 2}, peer(10, epochs=3)) == [10]


@pytest.mark.parametrize("name", ["hidden", "warmup_epochs", "step_size"])
def test_a_parameter_that_matches_the_lengths_by_chance_changes_nothing(name):
    assert ends({name: 8}, peer(32, **{name: 32})) == [32]
    assert ends({name: 8}, peer(32, **{name: 32}), peer(16, **{name: 16})) == [32, 16]


def test_steps_in_proportion_to_the_epochs():
    assert ends({"epochs": 4}, peer(500, 50, epochs=1), peer(1000, 50, epochs=2)) == [2000, 2000]


def test_steps_that_fall_with_the_batch_size_and_are_rounded():
    peers = peer(3130, 313, batch=32), peer(790, 79, batch=128)
    assert ends({"batch": 64}, *peers) == pytest.approx([1570, 1570], rel=0.01)


def test_steps_that_follow_both():
    peers = [
        peer(6400 * epochs // batch, 10, epochs=epochs, batch=batch) for epochs, batch in [(1, 8), (3, 16), (2, 64)]
    ]
    assert ends({"epochs": 2, "batch": 32}, *peers) == pytest.approx([400] * 3)


def test_lengths_that_no_parameter_explains_stay():
    peers = peer(12, epochs=16), peer(40, epochs=50), peer(25, epochs=64)
    assert ends({"epochs": 128}, *peers) == [12, 40, 25]


def test_equal_lengths_stay_whatever_the_parameters():
    assert ends({"batch": 128}, peer(20, batch=30), peer(20, batch=31)) == [20, 20]
