import pytest

from tests.server.search.examples import PLANE
from tunery_server.search import Observation
from tunery_server.search.forecast import Curve, Finished, forecast
from tunery_server.search.history import History


def curve(final, steps, first=1):
    return Curve(range(first, first + steps), [final + 1 / step - 1 / 20 for step in range(1, steps + 1)])


@pytest.mark.parametrize("first", [0, 1, 5000, -3])
def test_a_trial_is_expected_to_gain_what_its_peers_did(first):
    outlook = forecast(curve(3, 4, first), [Finished(curve(final, 20, first), final) for final in (1, 2)])
    assert outlook.expected == pytest.approx(3)
    assert 2.5 < outlook.optimistic < 3


def test_there_is_none_beyond_the_end_of_every_peer():
    assert forecast(curve(3, 20), [Finished(curve(1, 20), 1)]) is None


def trial(number, final, steps, **more):
    losses = curve(final, steps)
    point = {"x": final, "y": 0.0}
    return Observation(number, point, (losses.losses[-1],), False, curves=(losses,), cut_short=steps < 20, **more)


def test_algorithms_see_where_a_stopped_trial_would_have_ended():
    history = History(PLANE, 10, 10)
    history.add([trial(1, 0.5, 2)])
    assert history.trials[1].losses == (0.95,)
    history.add([trial(2, 0.7, 20)])
    assert history.trials[1].losses == pytest.approx((0.5,))
    assert history.trials[1].errors[0] > 0
    assert history.trials[2].errors == ()


def test_algorithms_see_a_repeated_point_once_with_its_mean():
    history, point = History(PLANE, 10, 10), {"x": 1.0, "y": 1.0}
    history.add([Observation(1, point, (1.0,), False), Observation(3, point, None, True, repeat_of=1)])
    history.add([Observation(2, point, (2.0,), False, repeat_of=1)])
    assert [(each.number, each.losses, each.pending) for each in history.trials.values()] == [(1, (1.5,), False)]


def test_a_stopped_trial_is_never_taught_as_better_than_it_could_hope():
    def ended(number, losses, **more):
        curves = (Curve(range(1, len(losses) + 1), losses),)
        return Observation(number, {"x": float(number), "y": 0.0}, (losses[-1],), False, curves=curves, **more)

    history = History(PLANE, 10, 10)
    history.add([ended(1, [1.1, 1.1, 1.0]), ended(2, [7, 7, 1.2]), ended(3, [3, 3], cut_short=True)])
    assert history.trials[3].losses[0] > 1
    assert history.trials[3].errors[0] > 1
