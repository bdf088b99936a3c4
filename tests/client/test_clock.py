import pytest

from tunery.clock import TICK, AwakeClock


@pytest.mark.parametrize("monotonic_gap", [100, 0], ids=["frozen", "asleep"])
def test_it_leaves_out_a_pause_and_nothing_else(monotonic_gap):
    times = [(50.0, 1000.0)]
    clock = AwakeClock(lambda: times[-1])

    def go_on(monotonic, wall):
        times.append((times[-1][0] + monotonic, times[-1][1] + wall))
        return clock.now()

    start = clock.now()
    assert (go_on(0.5, 0.5) - start, clock.paused_in_last(10)) == (0.5, 0)
    go_on(monotonic_gap, 100)
    assert go_on(0.5, 0.5) - start == pytest.approx(1, abs=TICK)
    assert [clock.paused_in_last(seconds) for seconds in (0.5, 30.5, 500)] == [0, 30, 100 - TICK]
