import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pydantic
import pytest

from tests import rig
from tests.workers.ssh.sshd import write_key
from tunery_workers import Job, SettingsError, WorkerError
from tunery_workers.ssh import SshSettings

JOB = Job(name="job", command=("true",), outputs="study/1")


@pytest.mark.parametrize(
    ("entry", "parts"),
    [
        ("gpu1", (None, "gpu1", None, "gpu1")),
        ("me@gpu1:2222", ("me", "gpu1", 2222, "gpu1:2222")),
        ("[::1]:2222", (None, "::1", 2222, "[::1]:2222")),
        ({"host": "me@gpu1", "port": 22}, ("me", "gpu1", 22, "gpu1")),
    ],
)
def test_a_host_may_be_one_string(entry, parts):
    (host,) = SshSettings(hosts=[entry]).hosts
    assert (host.user, host.host, host.port, host.name) == parts


@pytest.mark.parametrize(
    ("hosts", "problem"), [([], "at least one"), (["a", "me@a:22"], "a twice"), (["a b"], "USER@HOST:PORT")]
)
def test_wrong_hosts_are_refused(hosts, problem):
    with pytest.raises(pydantic.ValidationError, match=problem):
        SshSettings(hosts=hosts)


def test_an_unknown_or_changed_host_key_is_refused_until_it_is_mended(sshd, bench_of, tmp_path):
    known = tmp_path / "known"
    worker = bench_of(sshd.settings(known_hosts=known)).worker
    with pytest.raises(SettingsError, match=r"is not in .*known; run `ssh "):
        worker.verify(JOB)
    known.write_text(f"[127.0.0.1]:{sshd.port} {write_key(tmp_path / 'other')}")
    with pytest.raises(SettingsError, match=r"has changed .* `ssh-keygen "):
        worker.verify(JOB)
    shutil.copy(sshd.folder / "known_hosts", known)
    worker.verify(JOB)


def test_the_ssh_config_cannot_turn_the_check_off(sshd, bench_of, tmp_path):
    (tmp_path / "config").write_text("StrictHostKeyChecking no\nUserKnownHostsFile none\n")
    with pytest.raises(SettingsError, match="host key"):
        bench_of(sshd.settings(known_hosts=None, config=tmp_path / "config")).worker.verify(JOB)


def test_a_missing_or_refused_key_says_what_to_do_and_is_not_tried_at_every_poll(sshd, bench_of, tmp_path):
    worker = bench_of(sshd.settings(hosts=[sshd.host(key=tmp_path / "key")])).worker
    with pytest.raises(SettingsError, match=r"cannot read .*key"):
        worker.verify(JOB)
    write_key(tmp_path / "key")
    with pytest.raises(SettingsError, match=r"refused the login of .* authorized_keys"):
        worker.verify(JOB)
    logins = sshd.logins
    for _ in range(3):
        with pytest.raises(SettingsError, match="refused the login"):
            worker.poll()
    assert sshd.logins == logins


def test_a_host_that_is_down_is_not_the_fault_of_the_settings(own_sshd, bench_of):
    (sshd := own_sshd()).away = True
    with pytest.raises(WorkerError, match=r"cannot reach 127\.0\.0\.1") as failure:
        bench_of(sshd.settings()).worker.verify(JOB)
    assert type(failure.value) is WorkerError


def test_an_alias_and_its_jump_host_come_from_the_ssh_config(sshd, own_sshd, bench_of, tmp_path):
    jump = own_sshd()
    (folder := tmp_path / ".ssh").mkdir()
    (folder / "config").write_text(
        f"Host lab\n Port {sshd.port}\n IdentityFile {sshd.folder}/key\n ProxyJump gate\n"
        f"Host gate\n Port {jump.port}\n IdentityFile {jump.folder}/key\n"
        f"Host *\n HostName 127.0.0.1\n IdentityFile {tmp_path}/absent\n"
    )
    shutil.copy(sshd.folder / "known_hosts", folder)
    bench = bench_of({"hosts": ["lab"]})
    with pytest.raises(SettingsError, match="host key of gate"):
        bench.worker.verify(JOB)
    with open(folder / "known_hosts", "a") as known:
        known.write((jump.folder / "known_hosts").read_text())
    bench.worker.verify(JOB)
    assert bench.run('echo "$HOME"')[1].decode() == f"{sshd.home}\n"
    assert bench.worker.output_location("s/1", "lab") == f"lab:{sshd.root}/outputs/s/1"


@pytest.mark.parametrize("names_a_locked_key", [False, True])
def test_the_agent_logs_in(sshd, bench_of, spawn, tmp_path, tmp_path_factory, monkeypatch, names_a_locked_key):
    socket = tmp_path_factory.mktemp("a") / "s"
    spawn("ssh-agent", "-D", "-a", socket)
    rig.until(socket.exists)
    monkeypatch.setenv("SSH_AUTH_SOCK", os.fspath(socket))
    rig.until(lambda: subprocess.run(["ssh-add", sshd.folder / "key"], capture_output=True).returncode == 0)
    write_key(tmp_path / "locked", "passphrase", "-t", "ecdsa", "-m", "PEM")
    (tmp_path / "locked.pub").unlink()
    key = tmp_path / "locked" if names_a_locked_key else None
    assert bench_of(sshd.settings(hosts=[sshd.host(key=key)])).worker.poll() == {}


def test_a_key_that_others_can_read_says_how_to_mend_it(sshd, bench_of, tmp_path):
    shutil.copyfile(sshd.folder / "key", key := tmp_path / "100% a key")
    key.chmod(0o644)
    worker = bench_of(sshd.settings(hosts=[sshd.host(key=key)])).worker
    with pytest.raises(SettingsError, match=r"`chmod 600 '.*100% a key'`"):
        worker.verify(JOB)
    key.chmod(0o600)
    worker.verify(JOB)


def test_a_machine_without_ssh_is_told_to_install_it(sshd, bench_of, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SettingsError, match="install OpenSSH"):
        bench_of(sshd.settings()).worker.verify(JOB)


def ssh_processes(sshd):
    found = psutil.process_iter(["name", "cmdline"])
    return [each for each in found if each.info["name"] == "ssh" and str(sshd.port) in (each.info["cmdline"] or ())]


def test_a_closed_worker_leaves_no_process_and_no_folder(own_sshd, bench_of):
    worker = bench_of((sshd := own_sshd()).settings()).worker
    worker.verify(JOB)
    (process,) = ssh_processes(sshd)
    config = Path(process.info["cmdline"][2])
    assert config.parent.stat().st_mode & 0o077 == 0
    worker.close()
    assert (ssh_processes(sshd), config.parent.exists()) == ([], False)


def test_a_killed_managers_connection_ends_and_its_folder_goes_later(own_sshd, bench_of, spawn, tmp_path):
    program = (
        "import json, sys, time, pathlib; from tunery_workers import WorkerContext; from tunery_workers.ssh import *;"
        "context = WorkerContext(name='lab', scope='s', home=(home := pathlib.Path(sys.argv[2])));"
        "(worker := SshWorker(SshSettings(**json.loads(sys.argv[1])), context)).poll();"
        "(home / 'ready').touch(); time.sleep(600)"
    )
    manager = spawn(sys.executable, "-c", program, json.dumps((sshd := own_sshd()).settings()), tmp_path)
    rig.until((tmp_path / "ready").exists)
    folder = Path(rig.until(lambda: ssh_processes(sshd))[0].info["cmdline"][2]).parent
    manager.kill()
    rig.until(lambda: not ssh_processes(sshd))
    os.utime(folder, (0, 0))
    bench_of(sshd.settings()).worker.poll()
    assert not folder.exists()


def test_a_connection_outlasts_a_cleaner_of_temporary_files(own_sshd, bench_of):
    worker = bench_of((sshd := own_sshd()).settings()).worker
    worker.verify(JOB)
    shutil.rmtree(Path(ssh_processes(sshd)[0].info["cmdline"][2]).parent)
    (outputs := sshd.root / "outputs/s/1").mkdir(parents=True)
    worker.delete_outputs("s/1")
    assert not outputs.exists()
