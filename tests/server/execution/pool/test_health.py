from types import SimpleNamespace

import pytest

from tunery_server.execution.pool import health
from tunery_server.execution.pool.health import HANG_SECONDS, WorkerHealth


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(health, "AWAKE", SimpleNamespace(now=lambda: clock.now))
    return clock


def test_a_failed_poll_is_a_failure_until_one_works():
    worker = WorkerHealth(300)
    worker.note_poll("down")
    assert (worker.failure, worker.trouble) == ("down", "down")
    worker.note_poll("")
    assert (worker.failure, worker.trouble, worker.last_error) == ("", "", "down")


def test_a_call_that_hangs_is_a_failure_until_it_returns(clock):
    worker = WorkerHealth(300)
    with worker.busy():
        clock.now = HANG_SECONDS + 1
        assert worker.failure == "a call has had no answer for 31 s"
    assert worker.failure == ""


@pytest.mark.parametrize(("losses", "seconds"), [(1, 0), (2, 8), (3, 16), (9, 20)])
def test_lost_jobs_in_a_row_back_a_worker_off_for_longer_each_time(clock, losses, seconds):
    worker = WorkerHealth(20)
    worker.note_lost_job("preempted")
    worker.note_finished_job()
    for _ in range(losses):
        worker.note_lost_job("preempted")
    troubled = []
    for clock.now in range(30):
        troubled.append(bool(worker.trouble))
    assert (sum(troubled), worker.failure) == (seconds, "")
