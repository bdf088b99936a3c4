import os
import subprocess

import pytest

from tests.rig import TUNERY, managed, on_sqlite, write_files, write_study
from tunery import InvalidArgumentError
from tunery.artifacts import archive
from tunery_server.api.methods import workers
from tunery_server.execution.uploads import Directories


@pytest.fixture
def uploads(monkeypatch):
    """Makes the manager see another folder at the client's path, as one on another host would."""
    monkeypatch.setattr(workers, "archive", type("Elsewhere", (), {"identity": lambda _: "another:0:0"}))
    digests, store = [], Directories.store
    monkeypatch.setattr(Directories, "store", lambda *given: digests.append(store(*given)) or digests[-1])
    return digests


@on_sqlite
def test_on_the_same_host_nothing_is_uploaded_for_a_study_in_place(client, tmp_path):
    client.create_study(write_study(tmp_path, managed("touch was-here; echo loss=1", run={"in_place": True}))).wait()
    assert (tmp_path / "was-here").exists()


def test_a_folder_travels_once_for_each_version_less_what_is_ignored(client, tmp_path, uploads):
    file = write_study(tmp_path, managed("touch was-here; ls; sh train.sh"))
    (tmp_path / "train.sh").write_text("exit 1")
    (tmp_path / "data.bin").write_text("large")
    (tmp_path / archive.IGNORE_FILE).write_text("*.bin")
    assert client.apply_study(file).study.wait().state == "failed"
    assert (client.apply_study(file).changes, len(uploads)) == ([], 1)
    (tmp_path / "train.sh").write_text("echo loss=1")
    study, _, changes, _ = client.apply_study(file)
    assert (changes, len(uploads)) == (["run.directory: its content changed", "failed trials queued again: 1"], 2)
    assert study.wait().state == "succeeded"
    assert "train.sh" in study.get_trial(1).logs()
    assert "data.bin" not in study.get_trial(1).logs()
    assert not (tmp_path / "was-here").exists()


@on_sqlite
def test_an_uploaded_winner_runs_again_on_another_machine(client, home, tmp_path, uploads):
    write_files(tmp_path, {"train.sh": "echo loss=1"})
    script = client.create_study(write_study(tmp_path, managed("sh train.sh"))).wait().best_trial().command()
    write_files(tmp_path, {"train.sh": "echo loss=2"})
    env = os.environ | {"PATH": f"{os.path.dirname(TUNERY)}:/usr/bin:/bin", "TMPDIR": str(tmp_path)}
    elsewhere = script.replace(f"{home}/directories", "/absent")
    assert subprocess.run(["sh", "-c", elsewhere], env=env, capture_output=True).stdout == b"loss=1\n"


@on_sqlite
def test_a_folder_past_the_limit_is_refused_before_it_is_sent(start_manager, connect, tmp_path, uploads):
    client = connect(start_manager({"manager": {"max_directory_size": "1KiB"}}))
    (tmp_path / "data.bin").write_bytes(bytes(5000))
    with pytest.raises(InvalidArgumentError, match=r"data\.bin.*tuneryignore"):
        client.create_study(write_study(tmp_path, managed("true")))
    assert uploads == []
