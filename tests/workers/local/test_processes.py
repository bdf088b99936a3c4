"""Process trees, and the death of a supervisor or a manager."""

import contextlib
import marshal
import os
import pickle
import select
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from tunery_workers import JobState, WorkerError
from tunery_workers.local import supervisor

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")

# A plain child, one in another session, a double-forked daemon, and one with an empty environment.
TREE = """
note='echo $$ >> "$0/pids"; exec sleep 600'
echo $$ > "$OUT/pids"
sh -c "$note" "$OUT" &
setsid sh -c "$note" "$OUT" &
(setsid sh -c "$note" "$OUT" >/dev/null 2>&1 &)
(env -i sh -c "$note" "$OUT" &)
until [ "$(wc -l < "$OUT/pids")" = 5 ]; do sleep 0.01; done
echo ready
until [ -e "$OUT/go" ]; do sleep 0.01; done
"""
MANAGER = """
import os, pickle, signal, sys
from tunery_workers import WorkerContext
from tunery_workers.local import LocalSettings, LocalWorker

context, job = pickle.load(sys.stdin.buffer)
worker = LocalWorker(LocalSettings(), WorkerContext(**context))
"""


def outputs(job):
    return Path(job.env["OUT"])


def folder(bench, job):
    return bench.context.home / "jobs" / bench.context.scope / bench.context.name / job.name


def tree(job):
    return [psutil.Process(int(pid)) for pid in (outputs(job) / "pids").read_text().split()]


def alive(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def supervisor_of(job):
    [process] = [child for child in alive(psutil.Process().children()) if child.cmdline()[-1:] == [job.name]]
    return process


@contextlib.contextmanager
def manager(bench, job, code):
    context = {"name": bench.context.name, "scope": bench.context.scope, "home": bench.context.home}
    command = [sys.executable, "-c", MANAGER + code]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdin.write(pickle.dumps((context, job)))
        process.stdin.flush()
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("ignores_sigterm", [False, True])
@pytest.mark.parametrize(
    ("cause", "state"),
    [
        ("exit", JobState.SUCCEEDED),
        ("cancel", JobState.CANCELLED),
        ("SIGTERM", JobState.LOST),
        ("SIGHUP", JobState.LOST),
        ("SIGKILL", JobState.LOST),
    ],
)
def test_a_job_ends_only_when_its_whole_tree_is_gone(make_bench, cause, state, ignores_sigterm):
    bench = make_bench(grace=0.1) if ignores_sigterm else make_bench()
    job = bench.start('trap "" TERM' + TREE if ignores_sigterm else TREE)
    processes, bystander = tree(job), bench.start()
    if cause == "exit":
        (outputs(job) / "go").touch()
    elif cause == "cancel":
        bench.worker.cancel(job.name)
    else:
        supervisor_of(job).send_signal(signal.Signals[cause])
    status = bench.wait(job)
    assert alive(processes) == []
    assert status.state is state
    assert bool(status.message) == (state is JobState.LOST)
    assert bench.new_worker().poll()[job.name] == status
    assert bench.status(bystander).state is JobState.RUNNING


def test_a_timeout_needs_no_manager_and_outweighs_a_clean_exit(bench):
    job = bench.job('trap "exit 0" TERM; setsid sleep 600 & wait', timeout=0.3)
    bench.worker.submit(job)
    bench.until((folder(bench, job) / "result").exists, "the result")
    status = bench.wait(job)
    assert (status.state, status.message) == (JobState.FAILED, "timed out after 0.3s")


def test_a_cancelled_program_may_wind_up_and_its_last_words_are_kept(bench):
    wind_up = 'echo saving; until [ -e "$OUT/go" ]; do sleep 0.01; done; echo saved; exit 0'
    job = bench.start(f"trap '{wind_up}' TERM; echo ready; while :; do sleep 0.01; done")
    bench.worker.cancel(job.name)
    bench.until(lambda: b"saving" in bench.log(job), "SIGTERM")
    assert bench.status(job).state is JobState.RUNNING
    (outputs(job) / "go").touch()
    status = bench.wait(job)
    assert (status.state, status.exit_code) == (JobState.CANCELLED, 0)
    assert bench.log(job).endswith(b"saved\n")


@pytest.mark.parametrize("script", ["echo ready; kill -STOP $$; sleep 600", "exec yes ready"])
def test_a_suspended_or_flooding_program_can_be_cancelled(bench, script):
    job = bench.job(script)
    bench.worker.submit(job)
    bench.until(lambda: bench.worker.read_log(job.name, "").data, "output")
    bench.worker.cancel(job.name)
    assert bench.wait(job).state is JobState.CANCELLED


def test_a_program_that_cleared_its_environment_is_killed_after_its_supervisor(bench):
    job = bench.start("exec env -i sh -c 'echo ready; exec sleep 600'")
    processes = supervisor_of(job).children()
    assert processes
    supervisor_of(job).kill()
    assert bench.wait(job).state is JobState.LOST
    assert alive(processes) == []


@pytest.mark.parametrize("result", [None, b"", b"\0" * 9])
def test_after_a_restart_the_job_is_lost_and_the_new_owner_of_its_pid_is_spared(bench, result):
    job = bench.job()
    bench.worker.submit(job)
    bench.wait(job)
    (folder(bench, job) / "result").unlink()
    if result is not None:
        (folder(bench, job) / "result").write_bytes(result)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as newcomer:
        (folder(bench, job) / "started").write_text(f"1000000000.0 {newcomer.pid}")
        bench.restart()
        assert bench.wait(job).state is JobState.LOST
    assert newcomer.returncode == 0


def test_a_job_whose_folder_is_deleted_stops(bench, tmp_path):
    job = bench.start()
    processes = [supervisor_of(job), *supervisor_of(job).children(recursive=True)]
    shutil.rmtree(folder(bench, job).rename(tmp_path / "trash"))
    bench.until(lambda: not alive(processes), "the processes to end")
    assert bench.worker.poll() == {}


def test_a_job_whose_log_cannot_be_written_is_lost(bench):
    job = bench.start('echo ready; until [ -e "$OUT/go" ]; do sleep 0.01; done; printf "%0999d" 0')
    supervisor_of(job).rlimit(psutil.RLIMIT_FSIZE, (500, 500))
    (outputs(job) / "go").touch()
    status = bench.wait(job)
    assert (status.state, status.message) == (JobState.LOST, "cannot write the job's log: File too large")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_job_outlives_a_signal_to_the_managers_whole_group(bench, number):
    job = bench.job('until [ -e "$OUT/go" ]; do sleep 0.01; done; echo finished; exit 7')
    code = "signal.signal(signal.SIGINT, signal.SIG_DFL); worker.submit(job); print(flush=True); input()"
    with manager(bench, job, code) as process:
        process.stdout.readline()
        os.killpg(process.pid, number)
        assert process.stdout.read() == b""  # The pipe ends, so the job does not hold it.
    (outputs(job) / "go").touch()
    assert (bench.wait(job).exit_code, bench.log(job)) == (7, b"finished\n")


def test_the_supervisor_holds_none_of_the_managers_descriptors(bench):
    reader, writer = os.pipe()
    os.set_inheritable(writer, True)
    bench.start()
    os.close(writer)
    assert select.select([reader], [], [], 0)[0] == [reader]
    os.close(reader)


def test_a_manager_killed_at_any_line_of_submit_leaves_no_job_or_one_that_runs(bench):
    # Each fork is a manager that dies at one more line, until one gets through.
    code = """
import dataclasses, itertools
for fatal in itertools.count(1):
    if (pid := os.fork()) == 0:
        lines = itertools.count(1)
        def trace(frame, event, _):
            if event == "line" and next(lines) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace if frame.f_code.co_name == "_start_supervisor" else None
        sys.settrace(trace)
        worker.submit(dataclasses.replace(job, name=f"job{fatal}", command=(*job.command, f"job{fatal}")))
        os._exit(0)
    print(f"job{fatal}", flush=True)
    if os.waitpid(pid, 0)[1] == 0:
        break
"""
    job = bench.job('echo "$0" >> "$OUT/starts"')
    with manager(bench, job, code) as process:
        names = process.stdout.read().decode().split()
    assert len(names) > 10
    assert names[0] not in bench.worker.poll()
    again = [bench.job(name=name, command=(*job.command, name)) for name in names]
    for each in again:
        bench.worker.submit(each)
    assert {bench.wait(each).state for each in again} == {JobState.SUCCEEDED}
    assert sorted((outputs(job) / "starts").read_text().split()) == sorted(names)


def test_half_a_request_makes_no_job(tmp_path):
    request = {"command": [b"true"], "directory": b"/", "env": {b"PATH": b"/bin"}, "timeout": None, "grace": 1.0}
    request |= {"secrets": [], "outputs": [os.fsencode(tmp_path)], "removed": os.fsencode(tmp_path / "removed")}
    whole = marshal.dumps((os.fsencode(tmp_path / "job"), request))
    command = [sys.executable, "-I", "-S", supervisor.__file__]
    subprocess.run(command, input=whole[:-1], capture_output=True)
    assert list(tmp_path.iterdir()) == []
    subprocess.run(command, input=whole, capture_output=True)
    assert (tmp_path / "job" / "result").read_text().rstrip("\0") == "exited 0 "


def test_a_supervisor_that_cannot_start_is_an_error_that_may_pass(bench, monkeypatch):
    job = bench.job()
    with monkeypatch.context() as patch:
        patch.setattr(supervisor, "__file__", "/no/such/supervisor.py")
        with pytest.raises(WorkerError, match=r"cannot start the job .*No such file"):
            bench.worker.submit(job)
    assert bench.worker.poll() == {}
    bench.worker.submit(job)
    assert bench.wait(job).state is JobState.SUCCEEDED


def test_private_values_are_in_no_command_line(make_bench, monkeypatch):
    monkeypatch.setenv("KEY", "secret-value")
    job = make_bench(secrets=["KEY"]).start(
        "echo ready; read x; sleep 600", secrets=("KEY",), private_env={"P": "p-value"}
    )
    processes = [supervisor_of(job), *supervisor_of(job).children()]
    assert not [process for process in processes if "-value" in " ".join(process.cmdline())]


def test_the_end_is_announced_and_leaves_no_zombie(bench):
    ended = threading.Event()
    worker = bench.new_worker(notify=ended.set)
    job = bench.job('until [ -e "$OUT/go" ]; do sleep 0.01; done')
    worker.submit(job)
    process = supervisor_of(job)
    assert not ended.is_set()
    (outputs(job) / "go").touch()
    assert ended.wait(30)
    assert worker.poll()[job.name].state is JobState.SUCCEEDED
    assert not process.is_running()


@pytest.mark.parametrize(
    "lack",
    ["supervisor.processes.adopt_orphans = lambda: False", "os.openpty = lambda: os.close(-1)"],
    ids=["no subreaper", "no terminal"],
)
def test_a_system_that_lacks_something_still_runs_and_stops_jobs(bench, tmp_path, monkeypatch, lack):
    source = f"import os, sys; sys.path.append({os.path.dirname(supervisor.__file__)!r}); import supervisor"
    (tmp_path / "lacking.py").write_text(f"{source}; {lack}; supervisor.main()")
    monkeypatch.setattr(supervisor, "__file__", str(tmp_path / "lacking.py"))
    job = bench.start("trap 'wait; exit' TERM; sh -c 'echo $$ > \"$OUT/pids\"; echo ready; exec sleep 600' & wait")
    processes = tree(job)
    bench.worker.cancel(job.name)
    assert (bench.wait(job).state, bench.log(job), alive(processes)) == (JobState.CANCELLED, b"ready\n", [])
