import contextlib
import os
import shutil
import signal
import subprocess
import uuid
from importlib import resources

import psutil
import pytest

from tests import rig
from tunery_workers import JobState, RefusedError, WorkerError
from tunery_workers.contract import AWKWARD
from tunery_workers.shell import connection
from tunery_workers.shell.sessions import Shell

# A daemon, one that also drops its environment, and one that ignores SIGTERM.
BROOD = """
(setsid sh -c 'echo $$; exec sleep 600' &)
setsid env -i sh -c 'echo $$; exec sleep 600' &
sh -c 'trap "" TERM; echo $$; exec sleep 600' &
echo $$; wait
"""


def start_brood(bench):
    bench.worker.submit(job := bench.job(BROOD))
    pids = rig.until(lambda: len(words := bench.log(job).split()) == 4 and words)
    return job, [int(pid) for pid in pids]


def owner(sshd, job):
    return next(sshd.root.glob(f"jobs/*/*/*/{job.name}/owner"))


@pytest.mark.parametrize(
    ("shell", "sh", "always", "at_login", "path"),
    [
        ("bash", "bash", ".bashrc", ".bash_profile", 'PATH="$HOME/bin:$PATH"'),
        ("zsh", "busybox", ".zshenv", ".zprofile", 'PATH="$HOME/bin:$PATH"'),
        ("tcsh", "sh", ".tcshrc", ".login", 'setenv PATH "$HOME/bin:$PATH"'),
        ("fish", "sh", ".config/fish/config.fish", ".config/fish/conf.d/a.fish", "set -x PATH ~/bin $PATH"),
    ],
)
def test_any_login_shell_and_any_sh_will_do(own_sshd, bench_of, shell, sh, always, at_login, path):
    if not (shutil.which(shell) and shutil.which(sh)):
        rig.missing(f"no {shell}, or no {sh}")
    sshd = own_sshd(shell=shell)
    for folder in ("bin", "sh", ".config/fish/conf.d", ".local/share/fish/generated_completions"):
        (sshd.home / folder).mkdir(parents=True)
    (sshd.home / "sh/sh").symlink_to(shutil.which(sh))
    noise = "printf 'Welcome, with no newline'; sh -c 'echo oops >&2'; cd /"
    (sshd.home / always).write_text(f"{noise}\n{path.replace('/bin', '/sh')}\n")
    (sshd.home / at_login).write_text(f"{noise}\n{path}\n")
    (sshd.home / "bin/show").write_text('#!/bin/sh\nprintf "<%s>" "$@" "$ALL" "$(cat data)"')
    (sshd.home / "bin/show").chmod(0o755)
    (project := sshd.folder / "project").mkdir()
    (project / "data").write_text("sent")
    bench = bench_of(sshd.settings(folder="~/it's a $folder!", grace=0))
    status, log = bench.run(command=("show", *AWKWARD), env={"ALL": "".join(AWKWARD)}, directory=project)
    assert log.decode() == "".join(f"<{each}>" for each in (*AWKWARD, "".join(AWKWARD), "sent"))
    assert status.state is JobState.SUCCEEDED
    job, pids = start_brood(bench)
    bench.worker.cancel(job.name)
    assert bench.wait(job).state is JobState.CANCELLED
    assert all(map(rig.is_gone, pids))


def test_what_a_profile_prints_late_is_part_of_no_reply(own_sshd, bench_of):
    sshd = own_sshd(shell="zsh")
    (sshd.home / ".zshenv").write_text(
        "sh -c 'while kill -0 $0 2>/dev/null; do echo oops; sleep 0.002; done' $$ >&2 &!\n"
    )
    bench = bench_of(sshd.settings())
    bench.worker.submit(job := bench.job('seq 20000 | tee "$OUT/numbers"'))
    assert bench.wait(job).state is JobState.SUCCEEDED
    numbers = b"".join(b"%d\n" % number for number in range(1, 20001))
    assert bench.log(job) == numbers
    with bench.worker.open_outputs(job.outputs, job.machine, lambda: True) as reader:
        assert [b"".join(each.pieces) for each in reader.read(list(reader.entries()))] == [numbers]


@pytest.mark.parametrize(
    ("profile", "said"),
    [
        ("echo Expired", "Expired"),
        ("echo Expired >&2", "Expired"),
        ("printf Expired; echo no locale >&2", "Expired; no locale"),
    ],
)
def test_a_login_that_ends_at_once_says_why(own_sshd, bench_of, profile, said):
    sshd = own_sshd(shell="zsh")
    bench = bench_of(sshd.settings())
    bench.worker.verify(job := bench.job())
    (sshd.home / ".zshenv").write_text(f"{profile}; exit 1\n")
    for call in (
        bench.new_worker().poll,
        lambda: bench.worker.delete_outputs(job.outputs),
        bench.worker.open_outputs(job.outputs, job.machine, lambda: True).__enter__,
    ):
        with pytest.raises(WorkerError, match=rf"its shell ended \({said}\)"):
            call()


def test_a_shell_that_dies_in_mid_reply_is_not_quoted(sshd, bench_of, monkeypatch):
    """A reply holds raw logs, in which secrets are not masked yet."""
    worker, run = bench_of(sshd.settings()).worker, Shell.run
    monkeypatch.setattr(Shell, "run", lambda shell, _: run(shell, "echo s3cret; kill -9 $$"))
    with pytest.raises(WorkerError, match=r"its shell ended$"):
        worker.poll()


def test_a_greeting_is_not_taken_for_the_reason_of_a_failure(own_sshd, bench_of):
    sshd = own_sshd(shell="zsh")
    (sshd.home / "rm").symlink_to(shutil.which("false"))
    (sshd.home / ".zshenv").write_text('echo Welcome; PATH="$HOME:$PATH"\n')
    with pytest.raises(WorkerError, match=r"cannot delete the outputs of s on \S+: exit code 1$"):
        bench_of(sshd.settings()).worker.delete_outputs("s")


def test_a_cancelled_program_gets_time_to_save_its_state(sshd, bench_of):
    bench = bench_of(sshd.settings())
    job = bench.start('trap "sleep 0.2; echo saved; exit" TERM; echo ready; while :; do sleep 1 & wait; done')
    bench.worker.cancel(job.name)
    bench.wait(job)
    assert bench.log(job).endswith(b"saved\n")


def test_what_a_program_leaves_running_ends_with_it(sshd, bench_of):
    status, log = bench_of(sshd.settings()).run("sleep 600 & echo $!")
    assert status.state is JobState.SUCCEEDED
    assert rig.is_gone(int(log))


@pytest.mark.parametrize(("number", "message"), [(signal.SIGKILL, "was killed"), (signal.SIGTERM, "a shutdown?")])
def test_a_job_whose_supervisor_is_ended_is_lost_and_leaves_nothing(sshd, bench_of, number, message):
    bench = bench_of(sshd.settings(grace=0))
    job, pids = start_brood(bench)
    os.kill(int(owner(sshd, job).read_text().split()[0]), number)
    status = bench.wait(job)
    assert status.state is JobState.LOST
    assert message in status.message
    assert all(map(rig.is_gone, pids))


def test_a_job_from_before_a_reboot_is_lost_and_the_heir_of_its_number_is_left_alone(sshd, bench_of, spawn):
    bench = bench_of(sshd.settings())
    bench.worker.submit(job := bench.job())
    bench.wait(job)
    heir, folder = spawn("sleep", 600, start_new_session=True), owner(sshd, job).parent
    (folder / "owner").write_text(f"{heir.pid} another-boot/1\n")
    (folder / "started").write_text(f"1 {heir.pid} another-boot/1\n")
    (folder / "result").unlink()
    assert bench.status(job).state is JobState.LOST
    assert heir.poll() is None


def test_a_signal_is_named(sshd, bench_of):
    status, _ = bench_of(sshd.settings()).run("kill -9 $$")
    assert (status.state, status.message) == (JobState.FAILED, "killed by SIGKILL (out of memory?)")


def test_opening_an_output_by_name_does_not_empty_the_log(sshd, bench_of):
    _, log = bench_of(sshd.settings()).run("echo 1; echo 2 > /dev/stderr; echo 3 > /dev/stdout; echo 4")
    assert log == b"1\n2\n3\n4\n"


@pytest.mark.parametrize(
    ("tool", "state", "message"),
    [("mkfifo", JobState.SUCCEEDED, ""), ("base64", JobState.LOST, "cannot write the job's log")],
)
def test_a_job_needs_no_pipe_but_is_lost_with_its_log(own_sshd, bench_of, tool, state, message):
    sshd = own_sshd(shell="zsh")
    (sshd.home / tool).write_text("#!/bin/sh\nexit 1\n")
    (sshd.home / tool).chmod(0o755)
    (sshd.home / ".zshenv").write_text('PATH="$HOME:$PATH"\n')
    status, log = bench_of(sshd.settings()).run("echo loss=1")
    assert (status.state, status.message, log) == (state, message, b"" if message else b"loss=1\n")


def test_a_process_that_was_missed_does_not_keep_its_job_from_ending(sshd, bench_of, monkeypatch, tmp_path):
    monkeypatch.setattr(connection, "SCRIPT", connection.SCRIPT.replace("drain_ticks=20", "drain_ticks=1"))
    bench = bench_of(sshd.settings())
    job = bench.start(f"echo ready; until [ -e {tmp_path}/gate ]; do sleep 0.01; done")
    with open(owner(sshd, job).with_name("pipe"), "wb"):
        rig.open_gate(tmp_path)
        assert bench.wait(job).state is JobState.SUCCEEDED


def test_output_is_not_held_back(sshd, bench_of):
    bench = bench_of(sshd.settings(grace=0))
    job = bench.start(command=("sh", "-c", "(echo ready $PYTHONUNBUFFERED; sleep 600) | sed s/x/y/"))
    assert bench.log(job) == b"ready 1\n"


def test_secrets_reach_no_command_line_and_no_disk(sshd, bench_of, monkeypatch):
    value = uuid.uuid4().hex
    monkeypatch.setenv("API_KEY", value)
    bench = bench_of(sshd.settings(secrets=["API_KEY"]))
    bench.start('test "$API_KEY" = "$OWN" && echo ready; sleep 600', secrets=("API_KEY",), private_env={"OWN": value})
    for process in psutil.Process().children(recursive=True) + list(sshd.job_processes()):
        with contextlib.suppress(psutil.Error):
            assert value not in " ".join(process.cmdline())
    assert not [path for path in sshd.folder.rglob("*") if path.is_file() and value.encode() in path.read_bytes()]


def test_a_variable_that_sh_cannot_carry_is_refused(sshd, bench_of):
    bench = bench_of(sshd.settings())
    with pytest.raises(RefusedError, match=r"a\.b"):
        bench.worker.check(bench.job(env={"a.b": "1"}))


def start_with_timer(sshd, bench, timeout):
    """Returns the job, its supervisor's number, and the timer's shell with its `sleep`."""
    job = bench.start(timeout=timeout)
    supervisor = psutil.Process(int(owner(sshd, job).read_text().split()[0]))
    [shell] = rig.until(lambda: [each for each in supervisor.children() if "tunery-timer" in each.cmdline()])
    [sleep] = rig.until(shell.children)
    return job, supervisor.pid, (shell, sleep)


def test_the_timer_of_a_killed_supervisor_ends_with_its_job(sshd, bench_of):
    bench = bench_of(sshd.settings(grace=0))
    job, supervisor, timer = start_with_timer(sshd, bench, 100)
    os.kill(supervisor, signal.SIGKILL)
    assert bench.wait(job).state is JobState.LOST
    assert all(rig.is_gone(each.pid) for each in timer)


@pytest.mark.parametrize(("stamp", "ending"), [("$stamp", signal.SIGUSR2), ("another-boot/1", signal.SIGTERM)])
def test_the_timer_signals_its_supervisor_and_no_heir_of_its_number(spawn, stamp, ending):
    process, script = spawn("sleep", 600), resources.files("tunery_workers.shell").joinpath("host.sh").read_text()
    subprocess.run(["sh", "-c", f'{script}\nstamp_of {process.pid}; alarm 0 {process.pid} "{stamp}" . $$'], check=False)
    process.terminate()
    assert process.wait() == -ending


def test_an_ended_job_says_when_it_ended_however_late_it_is_seen(sshd, bench_of):
    bench = bench_of(sshd.settings())
    bench.worker.submit(job := bench.job("true"))
    rig.until(lambda: (status := bench.worker.poll().get(job.name)) and status.state.ended)
    os.utime(owner(sshd, job).with_name("result"), (1000, 1000))
    rig.until(lambda: bench.worker.poll()[job.name].ended == 1001)
