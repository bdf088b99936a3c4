"""What the supervisors of `local` and `ssh` do about full disks, endless output and a frozen host."""

import contextlib
import os
import random
import shutil
import signal
import time
from pathlib import Path

import psutil
import pytest

from tests import disks, rig
from tests.workers.ssh.sshd import Sshd
from tunery_workers import JobState, WorkerError
from tunery_workers.contract import Bench
from tunery_workers.interface import WorkingFolder
from tunery_workers.local import LocalSettings, LocalWorker, job_log
from tunery_workers.shell import connection
from tunery_workers.ssh import SshSettings, SshWorker

MIB = 1 << 20
BUSYBOX_TOOLS = ("sh", "base64", "cat", "dd", "df", "du", "grep", "head", "mv", "tail", "wc")


class Site:
    """A worker whose jobs and outputs lie on a small disk."""

    def __init__(self, bench, disk, scratch):
        self.bench, self.disk, self.scratch = bench, disk, scratch
        self.gate = f'echo ready; until [ -e "{scratch}/gate" ]; do sleep 0.02; done'

    def folder(self, job):
        return rig.until(lambda: next(self.disk.path.glob(f"jobs/**/{job.name}"), None))

    def segments(self, job):
        return len(list(self.folder(job).glob("log*")))

    def until_waiting(self, job):
        rig.until(lambda: "waits for room" in self.bench.status(job).message)

    def supervisor(self, job):
        def is_it(process):
            with contextlib.suppress(psutil.Error):
                return any(word.endswith(job.name) for word in process.cmdline())

        owner = self.folder(job) / "owner"
        return psutil.Process(int(owner.read_text().split()[0])) if owner.exists() else next(filter(is_it, own()))

    def read_on(self, job, cursor, enough):
        """As a manager does, which polls now and then."""
        data, has_ended = bytearray(), False
        while not enough(data):
            chunk = self.bench.worker.read_log(job.name, cursor)
            data += chunk.data
            cursor = chunk.cursor
            if not chunk.data:
                if has_ended:
                    break
                time.sleep(0.05)
                has_ended = self.bench.status(job).state.ended
        return bytes(data), cursor


def own():
    return psutil.Process().children()


@pytest.fixture(params=["local", "ssh"])
def site(request, tmp_path, monkeypatch):
    """`ssh-SHELL` has that shell as the host's sh, and `ssh-busybox` its tools too."""
    monkeypatch.setattr("tunery_workers.shell.worker.HOST_WAIT_SECONDS", 60)
    kind, _, sh = request.param.partition("-")
    with contextlib.ExitStack() as stack:
        disk = stack.enter_context(disks.mounted(tmp_path / "disk"))
        if kind == "local":
            worker, settings = LocalWorker, LocalSettings(poll_interval=0.01, grace=1)
        else:
            sshd = stack.enter_context(Sshd(tmp_path / "sshd", shell="zsh" if sh else "sh"))
            if sh:
                program = shutil.which(sh) or rig.missing(f"no {sh}")
                for tool in BUSYBOX_TOOLS if sh == "busybox" else ["sh"]:
                    (sshd.home / tool).symlink_to(program)
                (sshd.home / ".zshenv").write_text('PATH="$HOME:$PATH"\n')
            worker = SshWorker
            settings = SshSettings(**sshd.settings(folder=str(disk.path), poll_interval=0.01, grace=1))
        home = disk.path if kind == "local" else tmp_path
        bench = stack.enter_context(contextlib.closing(Bench(lambda context: worker(settings, context), home, 60)))
        stack.callback(disk.free)
        yield Site(bench, disk, tmp_path)


with_every_sh = pytest.mark.parametrize("site", ["local", "ssh", "ssh-bash", "ssh-busybox"], indirect=True)


@with_every_sh
def test_a_job_that_logs_outlasts_a_full_disk_and_loses_no_byte(site):
    (site.scratch / "data").write_bytes(data := random.Random(1).randbytes(3 * MIB))
    job = site.bench.start(f"{site.gate}; cat {site.scratch}/data")
    site.disk.fill(leave=100_000)
    rig.open_gate(site.scratch)
    site.until_waiting(job)
    site.disk.free()
    assert site.bench.wait(job).state is JobState.SUCCEEDED
    assert site.bench.log(job) == b"ready\n" + data


@pytest.mark.parametrize("inodes", [False, True])
def test_the_end_of_a_job_is_recorded_on_a_full_disk(site, inodes):
    job = site.bench.start(f"{site.gate}; seq 2000")
    with site.disk.full(inodes=inodes):
        rig.open_gate(site.scratch)
        assert site.bench.wait(job).state is JobState.SUCCEEDED
        assert site.bench.log(job).split()[1:] == [b"%d" % number for number in range(1, 2001)]
        site.bench.worker.clean_up(job.name)
        assert site.bench.worker.poll() == {}


def test_closing_a_working_folder_waits_for_room(site):
    code, outputs = rig.write_files(site.scratch / "code", {"a": ""}), Path(site.bench.job().env["OUT"])
    folder = WorkingFolder(root=f"{outputs}.work", inner="code", outputs=str(outputs))
    script = f"for n in $(seq 9); do echo $n > model-$n; done; {site.gate}"
    job = site.bench.start(script, working_folder=folder, directory=code)
    with site.disk.full(inodes=True):
        rig.open_gate(site.scratch)
        rig.until(lambda: not (Path(folder.path) / "a").exists())
        time.sleep(0.5)
        assert not site.bench.status(job).state.ended
    assert site.bench.wait(job).state is JobState.SUCCEEDED
    assert [path.read_text() for path in sorted(outputs.glob("model-*"))] == [f"{n}\n" for n in range(1, 10)]
    assert site.bench.log(job) == b"ready\n"


@pytest.mark.parametrize("ending", ["yes", "seq 20000"])
def test_a_cancel_needs_no_room(site, ending):
    job = site.bench.start(f"{site.gate}; {ending}")
    site.disk.fill()
    rig.open_gate(site.scratch)
    site.until_waiting(job)
    site.disk.fill_inodes()
    site.bench.worker.cancel(job.name)
    assert site.bench.wait(job).state is JobState.CANCELLED


def test_a_killed_supervisor_is_noticed_on_a_full_disk(site):
    job = site.bench.start()
    with site.disk.full(inodes=True):
        site.supervisor(job).kill()
        assert site.bench.wait(job).state is JobState.LOST


@pytest.mark.parametrize("inodes", [False, True])
def test_no_job_starts_on_a_full_disk(site, inodes):
    site.bench.run()
    job = site.bench.job()
    site.disk.fill_inodes() if inodes else site.disk.fill(leave=MIB)
    with pytest.raises(WorkerError, match="No space" if inodes else "is full; free at least 1 MiB"):
        site.bench.worker.submit(job)
    assert job.name not in site.bench.worker.poll()
    site.disk.free()
    site.bench.worker.submit(job)
    assert site.bench.wait(job).state is JobState.SUCCEEDED


@with_every_sh
def test_a_job_that_fails_on_a_full_disk_is_lost_and_its_next_waits_for_ample_room(site):
    site.disk.fill(leave=3 * MIB)
    script = 'dd if=/dev/zero bs=1000000 count=4 of="$OUT/model" || { rm "$OUT/model"; exit 1; }'
    status, _ = site.bench.run(script)
    assert (status.state, status.message) == (JobState.LOST, "it failed for want of disk space")
    job = site.bench.job(f'ls -A "$OUT"; exec 2>/dev/null; {script}')
    with pytest.raises(WorkerError, match="is full"):
        site.bench.worker.submit(job)
    site.disk.free()
    site.bench.worker.submit(job)
    assert (site.bench.wait(job).state, site.bench.log(job)) == (JobState.SUCCEEDED, b"")


@pytest.mark.parametrize("then", ["exit 1", "seq 20000"])
def test_a_job_that_fills_the_disk_itself_ends(site, then, monkeypatch):
    monkeypatch.setattr(connection, "SCRIPT", connection.SCRIPT.replace("% 120", "% 2"))
    status, _ = site.bench.run(f'cat /dev/zero > "$OUT/big" 2>/dev/null; {then}')
    assert status.state is JobState.REFUSED
    assert "its own outputs filled the disk" in status.message


def test_a_job_that_fills_a_disk_that_was_over_half_full_ends(site):
    site.disk.fill(leave=12 * MIB)
    assert site.bench.run('cat /dev/zero > "$OUT/big"')[0].state is JobState.REFUSED


def test_a_trial_that_waits_for_room_is_told_what_its_own_files_take(site):
    site.disk.fill(leave=6 * MIB)
    assert site.bench.run('cat /dev/zero > "$OUT/big"')[0].state is JobState.LOST
    with pytest.raises(WorkerError, match=r"outputs/.* is full; .*own files in that folder take 5 MiB"):
        site.bench.worker.submit(site.bench.job())


def test_a_job_with_large_outputs_is_not_blamed_for_the_room_that_another_took(site):
    job = site.bench.start(f'head -c 20000000 /dev/zero > "$OUT/model"; {site.gate}; exit 1')
    with site.disk.full():
        rig.open_gate(site.scratch)
        assert site.bench.wait(job).state is JobState.LOST


def test_a_log_that_nobody_reads_is_bounded_and_loses_nothing(site):
    (site.scratch / "data").write_bytes(data := random.Random(1).randbytes(13 * MIB))
    site.bench.worker.submit(job := site.bench.job(f"cat {site.scratch}/data"))
    rig.until(lambda: site.segments(job) == job_log.FEWEST_SEGMENTS)
    time.sleep(0.5)
    assert (site.segments(job), site.bench.status(job).state) == (job_log.FEWEST_SEGMENTS, JobState.RUNNING)
    first, cursor = site.read_on(job, "", lambda read: len(read) > 7 * MIB)
    site.bench.restart()
    assert first + site.read_on(job, cursor, lambda _: False)[0] == data
    rig.until(lambda: site.bench.worker.poll() and not (site.folder(job) / "log.5").exists())
    assert site.bench.worker.read_log(job.name, "").data.strip(b"\0") == b""


def test_a_log_in_one_long_file_is_read_whole(site):
    """As the jobs have it that an earlier release left running."""
    site.bench.worker.submit(job := site.bench.job())
    site.bench.wait(job)
    (site.folder(job) / "log").write_bytes(data := random.Random(1).randbytes(7 * MIB))
    assert site.read_on(job, "", lambda _: False)[0] == data


def test_a_wait_for_the_manager_to_read_is_not_timed(site):
    """Copying up to the bound is timed, and a busy machine's sh takes a second for each MiB."""
    size = job_log.FEWEST_SEGMENTS * MIB + job_log.MOST_PENDING + MIB
    site.bench.worker.submit(job := site.bench.job(f"head -c {size} /dev/zero", timeout=25))
    rig.until(lambda: site.segments(job) == job_log.FEWEST_SEGMENTS)
    time.sleep(26)
    assert site.bench.status(job).state is JobState.RUNNING
    assert len(site.read_on(job, "", lambda _: False)[0]) == size
    assert site.bench.wait(job).state is JobState.SUCCEEDED


def test_endless_output_times_out_while_a_manager_reads_it(site):
    site.bench.worker.submit(job := site.bench.job("yes", timeout=1))
    site.read_on(job, "", lambda _: time.sleep(0.5) or site.bench.status(job).state.ended)
    assert site.bench.wait(job).timed_out
    assert site.disk.used() < 12 * MIB


def test_time_spent_waiting_for_room_is_not_timed(site):
    job = site.bench.start(f"{site.gate}; head -c {job_log.MOST_PENDING + MIB} /dev/zero", timeout=15)
    with site.disk.full():
        rig.open_gate(site.scratch)
        site.until_waiting(job)
        time.sleep(15.5)
    assert site.bench.wait(job).state is JobState.SUCCEEDED


def test_time_for_which_the_host_was_frozen_is_not_timed(site):
    job = site.bench.start(f"echo $$ > {site.scratch}/pid-1; {site.gate}", timeout=8)
    pids = site.supervisor(job).pid, rig.pid_of(site.scratch, 1)
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    time.sleep(8.5)
    for pid in pids:
        os.kill(pid, signal.SIGCONT)
    time.sleep(0.3)
    rig.open_gate(site.scratch)
    assert site.bench.wait(job).state is JobState.SUCCEEDED


def test_a_program_that_finished_while_its_supervisor_was_frozen_has_not_timed_out(site):
    job = site.bench.start(f"{site.gate}; exit 3", timeout=6)
    (supervisor := site.supervisor(job)).suspend()
    rig.open_gate(site.scratch)
    time.sleep(6.5)
    supervisor.resume()
    assert site.bench.wait(job).exit_code == 3


@with_every_sh
@pytest.mark.parametrize("is_full", [False, True])
def test_a_job_that_has_been_cleaned_up_does_not_start_again(site, is_full):
    """As when a deposed manager wakes in the middle of a submit."""
    job, late = site.bench.job(f"echo once >> {site.scratch}/starts"), site.bench.new_worker()
    site.bench.worker.submit(job)
    site.bench.wait(job)
    with site.disk.full(inodes=True) if is_full else contextlib.nullcontext():
        site.bench.worker.clean_up(job.name)
        assert site.bench.worker.poll() == {}
    late.submit(job)
    assert site.bench.wait(job).state is JobState.CANCELLED
    assert (site.scratch / "starts").read_text() == "once\n"


def test_a_job_that_was_given_up_before_its_submit_never_starts(site):
    job = site.bench.job(f"touch {site.scratch}/started")
    site.bench.worker.clean_up(job.name)
    site.bench.worker.submit(job)
    assert site.bench.wait(job).state is JobState.CANCELLED
    assert not (site.scratch / "started").exists()


def test_the_name_of_a_removed_job_is_forgotten_after_a_week(site):
    for name in ("old", "recent"):
        site.bench.worker.clean_up(name)
    os.utime(old := next(site.disk.path.rglob("old")), (0, 0))
    site.bench.new_worker().clean_up("new")
    rig.until(lambda: not old.exists())
    assert sorted(os.listdir(old.parent)) == ["new", "recent"]


def test_a_silent_failure_counts_as_a_full_disk_with_as_much_free_as_ext4_may_refuse(site):
    """It shows root the 2% that it keeps for itself, and refuses a large write in pieces of 2 MiB."""
    job = site.bench.start(f"{site.gate}; exit 1")
    site.disk.fill(leave=32 * MIB // 50 + 2 * MIB)
    rig.open_gate(site.scratch)
    assert site.bench.wait(job).state is JobState.LOST
