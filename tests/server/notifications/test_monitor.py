import pytest

from tests import rig
from tests.rig import managed, on_sqlite, spec
from tests.server.notifications.conftest import config, rows, told
from tunery_server.notifications import monitor, stuck
from tunery_server.notifications.monitor import StuckMonitor
from tunery_server.store import tables
from tunery_server.studies.repository import Repository

STUCK = "Study `s` is stuck"


@pytest.fixture
def watched(in_process, hook, start_manager, connect, monkeypatch):
    """A manager whose checks the test makes, each as if that many seconds had passed in its presence."""
    manager = start_manager(config(stuck_after="never"), embedded=True)
    pool = manager._notifiers._pool

    def check(seconds, limit=None):
        checker = StuckMonitor("chat", limit, Repository(manager.database), pool, None)
        checker.step()
        with manager.database.write() as tx:
            tx.execute(tables.subscriptions.update().values(check_time=tables.subscriptions.c.check_time - seconds))
        for row in rows(manager, tables.subscriptions):
            checker._check(row.study_id, seconds)
        return told(manager, hook)

    return connect(manager), check


def test_two_managers_tell_each_episode_once(in_process, hook, start_manager, connect, tmp_path):
    first, _ = (start_manager(config(stuck_after=0.3)) for _ in range(2))
    script = (
        f'for gate in a b; do until [ -e "{tmp_path}/$gate" ]; do sleep 0.05; done; echo working; done; echo loss=1'
    )
    connect(first).create_study(managed(script, notify="chat"))

    def episodes():
        """A busy machine may also be slow to start the trial."""
        return [each for each in hook.taken if "trial 1 has neither reported nor printed anything" in each["message"]]

    def is_long_stuck():
        (row,) = rows(first, tables.subscriptions)
        return row.is_stuck and row.idle_seconds > 0.7 and not rows(first)

    rig.until(lambda: episodes() and is_long_stuck())
    count = len(episodes())
    (tmp_path / "a").touch()
    rig.until(lambda: len(episodes()) > count and is_long_stuck())
    assert (count, len(episodes())) == (1, 2)
    assert episodes()[0]["title"] == STUCK


@on_sqlite
def test_a_report_is_progress_and_a_renewed_lease_is_not(watched, hook, raw):
    client, check = watched
    trial = client.create_study(spec(notify="chat")).suggest()
    for step in range(3):
        assert check(50, limit=60) == []
        trial.report(1.0, step=step)
    assert check(50, limit=60) == []
    raw.RenewLease(study="s", trial=1)
    assert check(50, limit=60) == [STUCK]
    assert check(5000, limit=60) == [STUCK]
    assert hook.taken[0]["message"].startswith("No progress for 1m.")


@on_sqlite
def test_nothing_is_stuck_that_waits_for_people(watched):
    client, check = watched
    client.create_study(spec(name="idle", notify="chat"))
    client.create_study(spec(name="by hand", notify="chat")).suggest(lease=None)
    client.create_study(managed("true", name="paused", notify="chat")).pause()
    client.create_study(managed("true", name="last by hand", notify="chat")).suggest(lease=None)
    assert check(1e6, limit=60) == []


@on_sqlite
def test_a_study_with_no_driver_or_whose_client_died_is_stuck_after_an_hour(watched, hook, raw):
    client, check = watched
    client.create_study(managed("true", notify="chat"))
    client.create_study(spec(name="t", notify="chat"))
    raw.GetSuggestion(study="t", count=1, lease={"seconds": 1})
    rig.until(lambda: client.get_study("t").get_trial(1).state == "pending")
    assert check(3500) == []
    assert check(200) == [STUCK, "Study `t` is stuck"]
    assert "no manager is running it" in hook.taken[0]["message"]
    assert "trial 1: " in hook.taken[1]["message"]
    assert "lease lapsed" in hook.taken[1]["message"]


def test_by_default_a_quiet_trial_is_measured_by_those_that_succeeded(watched, manager):
    client, check = watched
    study = client.create_study(spec(notify="chat"))
    study.add_trial({"x": 0.5}, {"loss": 1})
    first = study.suggest()
    assert check(23 * stuck.HOUR) == []
    first.complete(1)
    with manager.database.write() as tx:
        tx.execute(tables.trials.update().values(start_time=tables.trials.c.start_time - 2 * stuck.HOUR))
    second = study.suggest()
    assert check(5.9 * stuck.HOUR) == []
    assert check(0.2 * stuck.HOUR) == [STUCK]
    second.complete(1)


@on_sqlite
def test_a_worker_that_cannot_be_reached_is_the_reason(watched, hook, tmp_path, monkeypatch):
    client, check = watched
    study = client.create_study(managed(rig.gated(tmp_path), notify="chat"))
    with pytest.raises(TimeoutError):
        study.wait(timeout=0.01)
    rig.until(lambda: study.status().counts["running"] and study.get_trial(1).metrics)
    monkeypatch.setattr("tunery_server.execution.pool.health.WorkerHealth.failure", "no route")
    assert check(3700) == [STUCK]
    assert "Why: `worker local fails: no route`" in hook.taken[0]["message"]


@on_sqlite
def test_time_with_no_manager_does_not_count(in_process, hook, start_manager, connect, monkeypatch):
    monkeypatch.setattr(monitor, "LONGEST_INTERVAL", 0.02)
    settings = config(stuck_after="1h") | {"workers": {}}
    creator = start_manager(config(stuck_after="never"), embedded=True)
    connect(creator).create_study(managed("true", notify="chat"))
    manager = start_manager(settings)
    rig.until(lambda: rows(manager, tables.subscriptions)[0].idle_seconds)
    manager.stop()
    with creator.database.write() as tx:
        tx.execute(tables.subscriptions.update().values(check_time=1, idle_seconds=1000))
    manager = start_manager(settings)
    seen = rig.until(lambda: rows(manager, tables.subscriptions)[0].idle_seconds - 1000)
    assert 0 < seen < rig.PATIENCE
    assert told(manager, hook) == []


@on_sqlite
def test_a_message_that_is_no_longer_true_is_withdrawn(in_process, hook, start_manager, connect):
    hook.status = 503
    manager = start_manager(config(stuck_after=0.1))
    study = connect(manager).create_study(spec(notify="chat"))
    trial = study.suggest()
    rig.until(lambda: hook.requests)
    trial.complete(1)
    assert told(manager, hook) == []
