import os

import pytest

from tunery_workers import RefusedError
from tunery_workers.shell.connection import HostConnection


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "data").write_text("one")
    return folder


def test_a_directory_is_sent_once_for_each_version_and_goes_with_its_study(sshd, bench_of, project, monkeypatch):
    lines, run = [], HostConnection.run_in_new_session
    monkeypatch.setattr(HostConnection, "run_in_new_session", lambda *a, **k: lines.append(a[1]) or run(*a, **k))
    (project / ".tuneryignore").write_text("ignored")
    (project / "ignored").write_text("x")
    (project / "large").write_bytes(os.urandom(3 << 20))
    bench = bench_of(sshd.settings())

    def seen():
        return bench.run("cat data; ls", directory=project)[1], sum("tar -x" in line for line in lines)

    assert seen() == seen() == (b"onedata\nlarge\n", 1)
    bench.restart()
    assert seen()[1] == 1
    (project / "large").unlink()
    (project / "data").write_text("two")
    assert seen() == (b"twodata\n", 2)
    bench.worker.delete_outputs(f"{bench.study}/1")
    assert len(os.listdir(sent := sshd.root / "directories" / bench.study)) == 2
    bench.worker.delete_outputs(bench.study)
    assert not sent.exists()


def test_a_directory_past_the_limit_is_refused(sshd, bench_of, project):
    (project / "data").write_bytes(bytes(2000))
    bench = bench_of(sshd.settings(max_directory_size="1Ki"))
    for call in (bench.worker.verify, bench.worker.submit):
        with pytest.raises(RefusedError, match="max_directory_size") as refusal:
            call(bench.job(directory=project))
        assert refusal.value.setting == "directory"


def test_on_shared_storage_the_directory_is_used_in_place(sshd, bench_of, project):
    bench = bench_of(sshd.settings(shared_storage=True, max_directory_size=0))
    assert bench.run("pwd", directory=project)[1].decode() == f"{project}\n"
    assert not (sshd.root / "directories" / bench.study).exists()
