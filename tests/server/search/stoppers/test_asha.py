from math import nan

import pytest

from tests.server.search.examples import stopper
from tunery_server.search import Progress, Standing


def test_asha_decides_at_each_rung_that_a_report_reaches_or_passes():
    due = [count for count in range(1, 30) if stopper("asha").is_due(Progress(0, count, 0, count - 1))]
    assert due == [1, 3, 9, 27]
    assert stopper("asha").is_due(Progress(0, 5, 0, 2))
    by_step = stopper("asha", warmup_steps=100, reduction=2)
    assert [step for step in range(60, 600, 60) if by_step.is_due(Progress(step, 9, step - 60, 8))] == [120, 240, 420]


@pytest.mark.parametrize(
    ("latest", "rivals", "stops"),
    [(9, [1], False), (2, [1, 3], True), (1, [1, 3], False), (2, [1, 3, 4], False), (nan, [1, 2], True)],
)
def test_asha_lets_the_best_third_of_those_that_came_so_far_go_on(latest, rivals, stops):
    standing = Standing("m", False, latest, latest, peers=[99] * 20, rivals=rivals)
    assert (stopper("asha").decide(3, [standing]) is not None) == stops


def test_asha_decides_no_more_after_its_last_rung():
    limited = stopper("asha", min_reports=2, rungs=2)
    assert [count for count in range(1, 60) if limited.is_due(Progress(0, count, 0, count - 1))] == [2, 6]
