import pytest

from tests import disks
from tests.rig import managed, until, write_files


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_study_whose_code_finds_no_room_waits_and_says_so(start_manager, connect, home, tmp_path, caplog):
    code = write_files(tmp_path / "code", {"train.sh": "echo loss=1"})
    with disks.mounted(home) as disk, start_manager() as manager:
        with disk.full():
            study = connect(manager).create_study(managed("sh train.sh", run={"directory": str(code)}))
            until(lambda: any(f"free some at {home}" in trial.message for trial in study.list_trials()))
        assert study.wait().state == "succeeded"
    assert "Traceback" not in caplog.text
