import contextlib

import pytest

from tests import rig
from tests.gpus import MI250, T4, Hardware
from tunery_workers import JobState, PendingError, SettingsError, WorkerError
from tunery_workers.shell.sessions import Shell


def polled(worker):
    with contextlib.suppress(WorkerError):
        return worker.poll()
    return {}


def together(*servers, **more):
    with open(servers[0].folder / "all_hosts", "w") as known:
        known.writelines((each.folder / "known_hosts").read_text() for each in servers)
    return servers[0].settings(hosts=[each.host() for each in servers], known_hosts=known.name, **more)


def test_a_job_outlives_its_connection(own_sshd, bench_of, tmp_path):
    bench = bench_of((sshd := own_sshd()).settings())
    (machine,) = bench.worker.machines()
    assert bench.worker.is_away(machine.name)
    job = bench.start(f"echo ready; {rig.gated(tmp_path)}; exit 3")
    assert not bench.worker.is_away(machine.name)
    sshd.away = True
    with pytest.raises(WorkerError, match=machine.name):
        bench.worker.poll()
    assert bench.worker.is_away(machine.name)
    rig.open_gate(tmp_path)
    sshd.away = False
    rig.until(lambda: polled(bench.worker))
    assert bench.wait(job).exit_code == 3
    assert bench.log(job).endswith(b"loss=1\n")
    assert sshd.live_jobs() == [job.name]
    bench.worker.clean_up(job.name)
    rig.until(lambda: not sshd.live_jobs())


def test_a_submit_whose_reply_is_lost_makes_one_job(sshd, bench_of, monkeypatch):
    bench, run = bench_of(sshd.settings()), Shell.run

    async def lose_reply(shell, script):
        reply = await run(shell, script)
        if script.startswith("start "):
            monkeypatch.setattr(Shell, "run", run)
            raise ConnectionResetError
        return reply

    def submitted():
        with contextlib.suppress(WorkerError):
            return not bench.worker.submit(job)

    job = bench.job('echo once >> "$OUT/starts"')
    monkeypatch.setattr(Shell, "run", lose_reply)
    assert not submitted()
    rig.until(submitted)
    bench.wait(job)
    assert bench.run('cat "$OUT/starts"')[1] == b"once\n"


def test_many_jobs_and_their_logs_cost_one_command_a_poll_on_one_connection(own_sshd, bench_of, monkeypatch):
    bench = bench_of((sshd := own_sshd()).settings())
    jobs = [bench.job("echo ready; exec sleep 600") for _ in range(12)]
    for job in jobs:
        bench.worker.submit(job)
    rig.until(lambda: sum(log.stat().st_size > 0 for log in sshd.root.glob("jobs/*/*/*/*/log")) == len(jobs))
    scripts, run = [], Shell.run
    monkeypatch.setattr(Shell, "run", lambda shell, script: scripts.append(script) or run(shell, script))
    assert len(bench.worker.poll()) == len(jobs)
    assert {bench.log(job) for job in jobs} == {b"ready\n"}
    assert (len(scripts), sshd.logins) == (1, 1)


def test_a_host_that_hangs_holds_up_no_other(sshd, own_sshd, bench_of):
    (stuck := own_sshd()).hangs = True
    bench = bench_of(together(stuck, sshd, timeout="1h"))
    bad, good = (machine.name for machine in bench.worker.machines())
    assert bench.worker.poll() == {}
    assert (bool(bench.worker.is_away(bad)), bench.worker.is_away(good)) == (True, "")
    assert bench.run(machine=good)[0].state is JobState.SUCCEEDED
    with pytest.raises(WorkerError, match=bad):
        bench.worker.output_dir_on(bad, "s/1")
    bench.worker.cancel("no-such-job")


def test_a_host_that_falls_silent_is_away_until_it_answers(sshd, own_sshd, bench_of):
    stuck = own_sshd()
    bench = bench_of(together(stuck, sshd, timeout="1h"))
    bad, good = (machine.name for machine in bench.worker.machines())
    rig.until(lambda: polled(bench.worker) or not any(map(bench.worker.is_away, (bad, good))))
    bench.worker.submit(job := bench.job(machine=bad))
    with stuck.frozen():
        rig.until(lambda: job.name not in bench.worker.poll())
        assert bench.worker.is_away(bad)
        with pytest.raises(WorkerError, match=bad):
            bench.worker.cancel(job.name)
        assert bench.run(machine=good)[0].state is JobState.SUCCEEDED
    rig.until(lambda: job.name in bench.worker.poll())
    assert (bench.worker.is_away(bad), stuck.logins) == ("", 1)


def test_a_silent_host_times_out(own_sshd, bench_of):
    (sshd := own_sshd()).hangs = True
    with pytest.raises(WorkerError, match=r"did not answer within 0\.1s"):
        bench_of(sshd.settings(timeout=0.1)).worker.poll()


def test_outputs_are_deleted_on_every_host_and_on_one_that_was_away_when_it_returns(own_sshd, bench_of):
    first, second = own_sshd(), own_sshd()
    bench = bench_of(together(first, second))
    name = bench.worker.machines()[1].name
    for each in (first, second):
        for trial in "12":
            (each.root / "outputs/s" / trial).mkdir(parents=True)
    second.away = True
    bench.worker.delete_outputs("s/1")
    assert not (first.root / "outputs/s/1").exists()
    with pytest.raises(WorkerError, match=name):
        bench.worker.delete_outputs("s")
    second.away = False
    rig.until(lambda: polled(bench.worker) or not (second.root / "outputs/s/1").exists())
    bench.worker.delete_outputs("s")
    assert [list(each.root.glob("outputs/*")) for each in (first, second)] == [[], []]


def test_a_slow_start_is_pending_and_goes_on(sshd, own_sshd, bench_of, monkeypatch, tmp_path):
    monkeypatch.setattr("tunery_workers.shell.worker.HOST_WAIT_SECONDS", 0.05)
    (slow := own_sshd()).home.joinpath(".profile").write_text(f"until [ -e {tmp_path}/gate ]; do sleep 0.05; done")
    bench = bench_of(together(slow, sshd, folder=str(slow.root)))
    job = bench.job()
    with pytest.raises(PendingError, match="starting on"):
        bench.worker.submit(job)
    rig.open_gate(tmp_path)
    rig.until(lambda: job.name in polled(bench.worker))
    bench.worker.submit(job)


@pytest.fixture
def hardware(tmp_path, monkeypatch):
    monkeypatch.setattr("tunery_workers.gpus.discovery.LONGEST_PAUSE", 0.01)
    (hardware := Hardware(tmp_path / "hardware", monkeypatch)).nvidia(T4, T4, T4)
    return hardware


@pytest.fixture
def gpu_host(own_sshd, hardware):
    sshd = own_sshd()
    (sshd.home / ".profile").write_text(f'PATH="{hardware.bin}:$PATH"\n')
    return sshd


def test_gpus_are_discovered_and_handed_out(gpu_host, bench_of, monkeypatch):
    bench = bench_of(gpu_host.settings(hosts=[gpu_host.host(slots=None, trials_per_gpu=2)]))
    assert bench.worker.machines()[0].gpus is None
    monkeypatch.setattr("tunery_workers.shell.poller.FIRST_PROBE_SECONDS", 60)
    bench.worker.poll()
    (machine,) = bench.worker.machines()
    assert (machine.gpus, machine.slots, machine.trials_per_gpu) == (("0", "1", "2"), 6, 2)
    assert bench.run("echo $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER", gpus=("0", "2"))[1] == b"0,2 PCI_BUS_ID\n"


def test_gpus_stay_within_the_hosts_own_mask(gpu_host, bench_of):
    with open(gpu_host.home / ".profile", "a") as profile:
        profile.write("export CUDA_VISIBLE_DEVICES=1")
    bench = bench_of(gpu_host.settings())
    bench.worker.verify(bench.job())
    assert bench.worker.machines()[0].gpus == ("1",)
    bench = bench_of(gpu_host.settings(hosts=[gpu_host.host(gpus=[0, 1])]))
    assert bench.worker.machines()[0].gpus is None
    with pytest.raises(SettingsError, match="lists 0, which"):
        bench.worker.verify(bench.job())


@pytest.mark.usefixtures("hardware")
def test_a_host_without_nvidia_smi_has_no_gpus(sshd, bench_of, tmp_path):
    bench = bench_of(sshd.settings(env={"PATH": str(tmp_path)}))
    bench.worker.verify(bench.job())
    assert bench.worker.machines()[0].gpus == ()


def test_a_hosts_device_order_travels_with_its_mask(gpu_host, bench_of):
    with open(gpu_host.home / ".profile", "a") as profile:
        profile.write("export CUDA_VISIBLE_DEVICES=1 CUDA_DEVICE_ORDER=PCI_BUS_ID")
    (bench := bench_of(gpu_host.settings())).worker.verify(bench.job())
    ran = bench.run("echo $CUDA_DEVICE_ORDER", gpus=("1",), env={"CUDA_DEVICE_ORDER": "FASTEST_FIRST"})
    assert ran[1] == b"PCI_BUS_ID\n"


def test_a_host_whose_nvidia_smi_hangs_and_fails_runs_jobs_and_is_asked_again(
    gpu_host, hardware, bench_of, monkeypatch, tmp_path
):
    monkeypatch.setattr("tunery_workers.gpus.discovery.WAIT_SECONDS", 0)
    hardware.nvidia_smi(f"until [ -e {tmp_path}/gate ]; do sleep 0.02; done; exit 9")
    bench = bench_of(gpu_host.settings())

    def machine():
        bench.worker.poll()
        return bench.worker.machines()[0]

    rig.until(lambda: "nvidia-smi has not answered" in machine().gpus_problem and hardware.calls)
    assert (bench.run()[0].state, machine().gpus, hardware.calls) == (JobState.SUCCEEDED, None, 1)
    rig.open_gate(tmp_path)
    rig.until(lambda: "exited with code 9" in machine().gpus_problem)
    hardware.nvidia(T4)
    assert (rig.until(lambda: machine().gpus), machine().gpus_problem, gpu_host.logins) == (("0",), "", 1)


def test_amd_cards_stay_within_the_hosts_own_masks(gpu_host, hardware, bench_of):
    hardware.nvidia()
    hardware.amd(MI250, MI250, MI250)
    with open(gpu_host.home / ".profile", "a") as profile:
        profile.write("export ROCR_VISIBLE_DEVICES=1,2 HIP_VISIBLE_DEVICES=1")
    (bench := bench_of(gpu_host.settings())).worker.verify(bench.job())
    assert bench.worker.machines()[0].gpus == ("2",)
    assert bench.run("echo $ROCR_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES", gpus=("2",))[1] == b"2 0\n"


def test_a_log_may_start_with_a_dot(sshd, bench_of):
    bench = bench_of(sshd.settings())
    bench.worker.submit(job := bench.job("printf .; head -c 600000 /dev/zero | tr '\\0' ."))
    bench.wait(job)
    assert bench.log(job) == b"." * 600001
