"""On a platform, which runs no supervisor, only a job's log says that its disk was full."""

import pytest

from tests import disks, rig
from tunery_server.studies.run_state_machine import EndReason, Outcome
from tunery_server.studies.trials import full_disks
from tunery_workers import JobState
from tunery_workers.kubernetes.manifests import scripts
from tunery_workers.local import status

ERROR = "/bin/echo: write error: No space left on device"


@pytest.fixture
def client(far_kind, start_manager, connect, monkeypatch):
    for reason in status.DISK_ENDINGS:
        monkeypatch.setitem(status.DISK_ENDINGS, reason, (JobState.FAILED, ""))
    return connect(start_manager({"workers": {"far": {"kind": "far", "poll_interval": 0.02}}}))


def study_of(script, trials, **budget):
    return rig.managed(f"{script} && echo loss=1", trials, {"max_failed": 1, **budget}, {"workers": ["far"]})


@rig.on_sqlite
def test_a_disk_that_stays_full_fails_no_trial_and_uses_up_none(client, tmp_path, monkeypatch):
    monkeypatch.setattr(full_disks, "PAUSES", (0,) * 6 + (3600,) * 2)
    with disks.mounted(tmp_path / "disk") as disk:
        disk.fill()
        study = client.create_study(study_of(f"/bin/echo model > {disk.path}/$TUNERY_TRIAL", 4, parallel=2))
        waiting = [(7, f"it failed for want of disk space ({ERROR}); waiting to run again")] * 2
        rig.until(lambda: [(each.run_number, each.message) for each in study.list_trials()] == waiting)
        rig.until(lambda: client.get_study("s").message == "waiting for disk space on far")
        disk.free()
        monkeypatch.setattr(full_disks, "PAUSES", (0.1,) * 8)
        trials = study.wait(rig.PATIENCE).list_trials()
    assert [(each.state, each.run_number) for each in trials] == [("succeeded", 8)] * 2 + [("succeeded", 1)] * 2


@rig.on_sqlite
def test_a_trial_that_waits_for_disk_space_holds_up_no_other(client, monkeypatch):
    monkeypatch.setattr(full_disks, "PAUSES", (3600,))
    study = client.create_study(study_of("[ $TUNERY_TRIAL != 1 ] || /bin/echo > /dev/full", 4, parallel=2))
    rig.until(lambda: [each.state for each in study.list_trials()] == ["pending"] + ["succeeded"] * 3)


@rig.on_sqlite
def test_a_trial_that_never_finds_room_fails_in_the_end_with_its_error(client, monkeypatch):
    monkeypatch.setattr(full_disks, "PAUSES", (0, 0.1))
    trial = client.create_study(study_of("/bin/echo > /dev/full", 1)).wait(rig.PATIENCE).get_trial(1)
    assert (trial.state, trial.message) == ("failed", f"3 runs in a row failed for want of disk space ({ERROR})")


@pytest.mark.parametrize(
    ("error", "evidence"),
    [
        ("OSError: [Errno 122] Disk quota exceeded: 'model'", "LOGGED"),
        ("OSError: [Errno 28] No space left on device: '/outputs/s-1f/3/model'", "LOGGED"),
        (f"OSError: [Errno 28] No space left on device: '{scripts.OUTPUTS}/model'", "LOGGED"),
        (f"cp: error writing '{scripts.WORK}/model': No space left on device", "LOGGED"),
        ("OSError: [Errno 28] No space left on device: '/tmp/cache'", "DOUBTFUL"),
        ("RuntimeError: unable to write to file </torch_18_1954>: No space left on device (28)", "NONE"),
        ("ValueError: no space", "NONE"),
    ],
)
def test_only_an_error_that_may_be_about_the_outputs_counts(error, evidence):
    assert full_disks.evidence_of(Outcome(EndReason.FAILED), error, "s-1f").name == evidence
