"""Single jobs on the real Slurm."""

import contextlib
import re
import shutil
import subprocess
import sys
import time

import pytest

from tunery_workers import JobState, RefusedError, Replicas, Resources, SettingsError, WorkerError
from tunery_workers.contract import LINGER

SAVES_ON_SIGTERM = (
    'trap "echo saving; sleep 0.3; echo saved; exit 0" TERM; echo ready; while :; do sleep 1 & wait; done'
)
SAVES_ON_SIGUSR1 = """
import os, signal, sys, time
signal.signal(signal.SIGUSR1, lambda *_: sys.exit(print("saved by", who)))
who = "the program" if os.fork() else "a data loader"
print("ready")
time.sleep(600)
"""
TWO = {"worker": Replicas(count=2)}


@pytest.fixture
def bench(bench_of):
    return bench_of()


def number(slurm, job):
    [found] = slurm.jobs(job.name)
    return found


def folder_of(tmp_path, job):
    [folder] = tmp_path.glob(f"shared*/jobs/*/*/slurm/{job.name}")
    return folder


def near_its_end(slurm, job, seconds):
    """Sends the batch script the signal that Slurm would at its next look, which comes twice a minute."""
    slurm("scontrol", "update", f"jobid={number(slurm, job)}", f"endtime=now+{seconds}")
    slurm("scancel", "--batch", "--signal=USR1", number(slurm, job))


def forget(command):
    """From now on squeue lists no job that has ended, as it does after MinJobAge."""
    command("squeue", 'exec "$REAL" "$@" --states=PENDING,RUNNING,COMPLETING')


def test_settings_and_resources_reach_slurm(bench_of, slurm):
    bench = bench_of(partition="urgent", account="lab", time="0:30:00", sbatch_options=["--comment a b", "--mem=1G"])
    job = bench.start(resources=Resources(cpu=1.5, memory=300 << 20))
    listed = slurm("squeue", "--noheader", f"--jobs={number(slurm, job)}", "--format=%P|%a|%l|%k|%C|%m")
    assert listed == "urgent|lab|30:00|a b|2|300M"


def test_a_job_with_no_code_runs_in_its_own_output_folder(bench):
    assert bench.run('[ . -ef "$OUT" ]')[0].state is JobState.SUCCEEDED


def test_slurm_hands_out_the_gpus_whatever_the_manager_has_inherited(bench, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    script = 'echo "<${CUDA_VISIBLE_DEVICES-none}>"; ' + LINGER
    jobs = [bench.start(script, resources=Resources(gpu=count)) for count in (1, 1, 0)]
    assert [bench.log(job).split()[0] for job in jobs] == [b"<0>", b"<1>", b"<none>"]


def test_a_manager_that_is_itself_a_job_passes_none_of_that_on(bench, monkeypatch):
    own = {"SLURM_JOB_ID": "99999", "SLURM_MEM_PER_NODE": "9999", "SQUEUE_PARTITION": "short", "TUNERY_TOKEN": "a" * 32}
    for name, value in own.items():
        monkeypatch.setenv(name, value)
    job = bench.start('echo "<$TUNERY_TOKEN>"; ' + LINGER, replicas=TWO)
    assert b"<>" in bench.log(job)
    bench.worker.cancel(job.name)
    assert bench.wait(job).state is JobState.CANCELLED


def test_a_secret_is_neither_in_the_batch_script_nor_on_the_shared_disk(bench_of, slurm, monkeypatch, tmp_path):
    monkeypatch.setenv("API_KEY", "s3cret-value")
    bench = bench_of(secrets=["API_KEY"])
    job = bench.start(secrets=("API_KEY",), private_env={"TUNERY_TOKEN": "t0ken-value"})
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    stored.append(slurm("scontrol", "write", "batch_script", number(slurm, job), "-").encode())
    assert b"run_batch" in stored[-1]
    assert not [text for text in stored if b"s3cret" in text or b"t0ken" in text]


def test_replicas_find_each_other_on_two_nodes(bench):
    script = """
import os, socket, time
e = os.environ
print(*(e[name] for name in "SLURMD_NODENAME PET_NODE_RANK PET_NNODES PET_NPROC_PER_NODE SLURM_JOB_NAME".split()))
address = e["PET_MASTER_ADDR"], int(e["PET_MASTER_PORT"])
if e["RANK"] == "0":
    print(socket.create_server(address).accept()[0].recv(9).decode())
else:
    while (link := socket.socket()).connect_ex(address):
        time.sleep(0.1)
    link.send(b"it's me")
"""
    job = bench.job(command=(sys.executable, "-Sc", script), replicas=TWO, wrapper=("sh", "-c", 'echo 1st; "$@"', "sh"))
    bench.worker.submit(job)
    status = bench.wait(job)
    assert (status.state, status.replicas) == (JobState.SUCCEEDED, ("worker-0", "worker-1"))
    assert bench.log(job) == b"1st\nnode1 0 2 1 interactive\nit's me\n"
    assert bench.worker.read_replica_log(job.name, "worker-1", "").data == b"node2 1 2 1 interactive\n"


@pytest.mark.parametrize(("reporter", "culprit"), [("", "worker-1"), ("worker-1", "")])
def test_a_replica_that_fails_ends_the_others_and_is_named(bench, reporter, culprit):
    status, log = bench.run('[ "$RANK" = 0 ] || exit 3; sleep 600', replicas=TWO, metrics_replica=reporter)
    assert (status.state, status.exit_code, status.culprit) == (JobState.FAILED, 3, culprit)
    assert b"srun" not in log


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_a_preempted_job_may_save_its_state_and_is_lost_though_it_exits_0(bench, slurm, command, is_forgotten):
    if is_forgotten:
        forget(command)
    job = bench.start(SAVES_ON_SIGTERM)
    slurm.fill("--partition=urgent")
    status = bench.wait(job)
    assert (status.state, status.message) == (JobState.LOST, "its job was preempted")
    assert bench.log(job).split().count(b"saving") == bench.log(job).split().count(b"saved") == 1
    assert job.name not in slurm("squeue", "--format=%j"), "Slurm has requeued it"


def test_a_program_whose_own_srun_is_ended_in_a_preemptions_grace_time_has_not_succeeded(bench_of, slurm):
    slurm("scontrol", "create", "partition=low", "nodes=ALL", "PriorityTier=1", "GraceTime=60", "PreemptMode=CANCEL")
    bench = bench_of(partition="low")
    job = bench.start(command=("sh", "-c", 'srun sh -c "$0"; exit 0', SAVES_ON_SIGTERM))
    slurm.fill("--partition=urgent")
    status = bench.wait(job)
    assert (status.state, status.message) == (JobState.LOST, "its job was preempted")


def test_a_job_that_was_renamed_is_still_followed_and_cancelled(bench, slurm):
    job = bench.start()
    slurm("scontrol", "update", f"jobid={number(slurm, job)}", "name=mine")
    bench.restart()
    assert (bench.status(job).state, bench.status(job).message) == (JobState.RUNNING, "")
    bench.worker.cancel(job.name)
    assert bench.wait(job).state is JobState.CANCELLED
    assert slurm.jobs("mine", "RUNNING") == []


def test_a_job_that_exits_0_at_its_wall_time_has_not_succeeded(bench, slurm):
    job = bench.start(SAVES_ON_SIGTERM)
    # Slurm looks at the limits twice a minute.
    slurm("scontrol", "update", f"jobid={number(slurm, job)}", "endtime=now+1")
    status = bench.wait(job)
    assert (status.state, status.message) == (JobState.LOST, "its job reached the wall time")
    assert b"saved" in bench.log(job)


def test_a_job_on_a_node_that_fails_is_lost(bench_of, slurm):
    bench = bench_of(sbatch_options=["--nodelist=node2"])
    job = bench.start()
    slurm("scontrol", "update", "nodename=node2", "state=down", "reason=test")
    try:
        status = bench.wait(job)
    finally:
        with contextlib.suppress(subprocess.CalledProcessError):  # It may have come back by itself.
            slurm("scontrol", "update", "nodename=node2", "state=resume")
    assert (status.state, status.message) == (JobState.LOST, "its node failed")


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_a_persons_scancel_stops_the_job(bench, slurm, command, is_forgotten):
    if is_forgotten:
        forget(command)
    job = bench.start(SAVES_ON_SIGTERM)
    slurm("scancel", number(slurm, job))
    assert bench.wait(job).state is JobState.STOPPED


@pytest.mark.parametrize("replicas", [{}, TWO], ids=["one node", "two nodes"])
def test_the_signal_reaches_only_the_process_that_saves_and_its_exit_is_no_success(bench_of, slurm, replicas):
    bench = bench_of(signal="USR1@2m")
    job = bench.start(
        command=("bash", "-c", 'trap : EXIT; "$@"', "bash", sys.executable, "-Sc", SAVES_ON_SIGUSR1), replicas=replicas
    )
    near_its_end(slurm, job, 100)
    status = bench.wait(job)
    assert (status.state, status.message) == (JobState.LOST, "it ended after its signal before the wall time")
    assert re.findall(rb"saved by (.*)", bench.log(job)) == [b"the program"]
    if replicas:
        assert b"saved by the program" in bench.worker.read_replica_log(job.name, "worker-1", "").data


def test_the_signal_comes_on_time_though_slurm_sends_its_own_early(bench_of, slurm):
    bench = bench_of(signal="USR1@2m")
    job, before = bench.start(command=(sys.executable, "-Sc", SAVES_ON_SIGUSR1)), time.time()
    near_its_end(slurm, job, 123)
    assert bench.wait(job).ended >= before + 3


def test_a_program_with_no_handler_is_spared_the_signal(bench_of, slurm, tmp_path):
    bench = bench_of(signal="USR1@2m")
    job = bench.start(f"echo ready; until [ -e {tmp_path}/gate ]; do sleep 0.1; done; sleep 0.5")
    near_its_end(slurm, job, 100)
    (tmp_path / "gate").touch()
    assert bench.wait(job).state is JobState.SUCCEEDED


def test_a_waiting_job_says_why_and_uses_none_of_its_timeout(bench, slurm):
    slurm.fill()
    jobs = [bench.job(timeout=2), bench.job()]
    for job, reason in zip(jobs, ("once enough nodes have room", "higher priority"), strict=True):
        bench.worker.submit(job)
        bench.until(lambda job=job, reason=reason: reason in bench.status(job).message, reason)
    slurm("scontrol", "update", f"jobid={number(slurm, jobs[1])}", "starttime=now+1hour")
    bench.until(lambda: "Slurm expects it to start on" in bench.status(jobs[1]).message, "an estimate")
    time.sleep(2)
    assert (bench.status(jobs[0]).state, bench.status(jobs[0]).started) == (JobState.WAITING, None)
    slurm("scancel", "--name=other")
    assert bench.wait(jobs[0]).state is JobState.SUCCEEDED


@pytest.mark.parametrize(
    ("settings", "fields", "error", "text"),
    [
        ({"partition": "nope"}, {}, SettingsError, "invalid partition specified: nope"),
        ({"constraint": "nope"}, {}, SettingsError, "Invalid feature"),
        ({"sbatch_options": ["--nope"]}, {}, SettingsError, "unrecognized option '--nope'"),
        ({"partition": "short", "time": "2m"}, {}, SettingsError, "`short` allows 1m; lower `time`"),
        ({"partition": "short", "signal": "USR1@5m"}, {}, SettingsError, "`signal` would come before the job starts"),
        ({"folder": "/dev/null/tunery"}, {}, SettingsError, "cannot write in /dev/null"),
        ({"gpu_type": "a100"}, {"resources": Resources(gpu=1)}, RefusedError, "cannot meet the request"),
        ({}, {"resources": Resources(memory=9 << 30)}, RefusedError, "cannot meet the request"),
        ({}, {"replicas": {"worker": Replicas(count=3)}}, RefusedError, "cannot meet the request"),
    ],
)
def test_what_slurm_would_never_run_is_refused_beforehand(bench_of, settings, fields, error, text):
    bench = bench_of(**settings)
    with pytest.raises(error, match=text):
        bench.worker.verify(bench.job(**fields))


def test_a_check_leaves_no_job(bench_of, slurm):
    bench = bench_of(time="1h")
    bench.worker.verify(bench.job(resources=Resources(gpu=2)))
    assert slurm("squeue", "--noheader", "--states=PENDING,RUNNING") == ""


def test_a_job_that_slurm_takes_but_would_never_start_is_refused_and_removed(bench_of, slurm):
    bench = bench_of(partition="short", time="2m")
    bench.worker.submit(job := bench.job())
    status = bench.wait(job)
    assert status.state is JobState.REFUSED
    assert "longer than the partition allows" in status.message
    bench.worker.clean_up(job.name)
    assert job.name not in slurm("squeue", "--format=%j")


def test_a_machine_without_slurm_is_told_to_name_a_login_node(bench_of, command):
    command("sbatch", """echo "timeout: failed to run command 'sbatch': No such file or directory" >&2; exit 127""")
    bench = bench_of()
    with pytest.raises(SettingsError, match="has no `sbatch` on its PATH; set the worker's `host`"):
        bench.worker.verify(bench.job())


def test_an_account_that_may_submit_nothing_is_refused_and_not_waited_for(bench, slurm, command):
    bench.until(lambda: not slurm.jobs("", "PENDING,RUNNING"), "an empty queue")
    command("sbatch", "echo 'sbatch: error: AssocMaxSubmitJobLimit' >&2; exit 1")
    with pytest.raises(SettingsError, match="this account may submit no job"):
        bench.worker.verify(bench.job())


def test_a_full_quota_is_tried_once_a_listing_and_then_waits(bench_of, command, tmp_path):
    said = "sbatch: error: QOSMaxSubmitJobPerUserLimit\nsbatch: error: Batch job submission failed: Job violates policy"
    command("sbatch", f'echo >>{tmp_path}/calls; echo "{said}" >&2; exit 1')
    bench = bench_of()
    jobs = [bench.job(), bench.job()]
    for job in jobs:
        with pytest.raises(WorkerError, match=r"until some have ended \(QOSMaxSubmit") as refusal:
            bench.worker.submit(job)
        assert not isinstance(refusal.value, RefusedError | SettingsError)
    assert (tmp_path / "calls").read_text() == "\n"
    assert bench.worker.poll() == {}
    command("sbatch", 'exec "$REAL" "$@"')
    bench.worker.submit(jobs[0])
    assert bench.wait(jobs[0]).state is JobState.SUCCEEDED


def test_a_lost_reply_of_sbatch_starts_no_second_job(bench_of, slurm, command):
    command("sbatch", '"$REAL" "$@" >/dev/null; echo "sbatch: error: Socket timed out on send/recv" >&2; exit 1')
    bench = bench_of()
    job = bench.start()
    bench.restart()
    bench.worker.submit(job)
    assert number(slurm, job)
    bench.worker.cancel(job.name)
    assert bench.wait(job).state is JobState.CANCELLED


def test_a_request_that_never_reached_slurm_is_lost_in_the_end(bench_of, command, monkeypatch):
    monkeypatch.setattr("tunery_workers.slurm.host.SUBMIT_SECONDS", 0.5)
    command("sbatch", 'echo "sbatch: error: Socket timed out on send/recv" >&2; exit 1')
    bench = bench_of(log_timeout=0.1)
    bench.worker.submit(job := bench.job())
    assert bench.wait(job).state is JobState.LOST


def test_of_two_jobs_of_one_name_only_one_runs(bench_of, command):
    # The number that the worker notes is that of the second, which starts later.
    command("sbatch", 'script=$(cat); for wait in 0 2; do printf %s "$script" | "$REAL" "$@" --begin=now+$wait; done')
    bench = bench_of()
    status, _ = bench.run('echo once >>"$OUT/starts"; sleep 4')
    command("sbatch", 'exec "$REAL" "$@"')
    assert status.state is JobState.SUCCEEDED
    assert bench.run('cat "$OUT/starts"')[1] == b"once\n"


def test_files_that_show_late_are_waited_for(bench, slurm, tmp_path):
    bench.worker.submit(job := bench.job("echo loss=1"))
    bench.wait(job)
    folder = folder_of(tmp_path, job)
    shutil.move(folder, tmp_path / "late")
    folder.mkdir()
    shutil.copy(tmp_path / "late/id", folder)
    bench.restart()
    for name in ("started", "log"):
        assert not bench.status(job).state.ended
        shutil.copy(tmp_path / "late" / name, folder)
    assert not bench.status(job).state.ended
    shutil.copy(tmp_path / "late/result", folder)
    assert (bench.status(job).state, bench.log(job)) == (JobState.SUCCEEDED, b"loss=1\n")


def test_a_node_that_does_not_see_the_folder_is_named(bench_of, command):
    command("sbatch", 'exec "$REAL" "$@" --output=/no/such/folder/out')
    bench = bench_of(log_timeout=0.1)
    bench.worker.submit(job := bench.job())
    assert "does that node see `folder`?" in bench.wait(job).message


def test_polls_share_one_squeue_and_an_idle_worker_calls_none(bench_of, command, tmp_path):
    command("squeue", f'[ -n "$SLURM_JOB_ID" ] || echo >>{tmp_path}/calls; exec "$REAL" "$@"')  # A job asks too.
    command("sacct", f"echo sacct >>{tmp_path}/calls")
    for interval, jobs in ((3600, 3), (0.001, 0)):
        (tmp_path / "calls").write_text("")
        bench = bench_of(squeue_interval=interval, log_timeout=0.1)
        for _ in range(jobs):
            bench.worker.submit(bench.job())
        assert [len(bench.worker.poll()) for _ in range(5)] == [jobs] * 5
        assert (tmp_path / "calls").read_text() == "\n"
        bench.until(lambda bench=bench: all(each.state.ended for each in bench.worker.poll().values()), "the jobs")


def test_no_job_counts_as_gone_while_squeue_fails(bench, command):
    job = bench.start()
    command("squeue", 'echo "slurm_load_jobs error: Socket timed out on send/recv operation" >&2; exit 1')
    bench.restart()
    with pytest.raises(WorkerError, match=r"squeue failed .* Socket timed out"):
        bench.worker.poll()
    command("squeue", 'exec "$REAL" "$@"')
    bench.restart()
    assert bench.status(job).state is JobState.RUNNING
