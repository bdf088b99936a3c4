"""A program in a real Pod that finds no room."""

from tests.cluster.access import study
from tunery_server.studies.trials import full_disks


def test_a_trial_that_finds_no_room_runs_again_with_no_retry(client_of, monkeypatch):
    monkeypatch.setattr(full_disks, "PAUSES", (0,))
    trial = client_of().create_study(study("head -c 1 /dev/zero > /dev/full")).wait().get_trial(1)
    assert trial.message.startswith("2 runs in a row failed for want of disk space (head: ")
