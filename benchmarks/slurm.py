"""Counts the calls of squeue that following 500 queued jobs costs, and times a poll beside bare calls of squeue.

It starts the test Slurm of docs/internals/development.md. Run it from the checkout as `python -m benchmarks.slurm`.
"""

import contextlib
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

import tunery
from tests import rig
from tests.workers.slurm.cluster import Slurm, intercept, start_slurm
from tunery_workers import WorkerContext
from tunery_workers.slurm import SlurmSettings, SlurmWorker

JOBS = 500
IDLE_SECONDS = 180


def seconds(work: Callable[[], object], rounds: int) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(rounds))


def processor_seconds() -> float:
    """Of the embedded manager, its shell, and the commands that this has run."""
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def follow(count_calls: Callable[[], int]) -> None:
    """A whole manager, with the default settings."""
    with tunery.connect() as client:
        began = time.monotonic()
        study = client.create_study(rig.managed("echo loss=1", JOBS, {"parallel": JOBS}, {"workers": ["hpc"]}))
        while sum("queued as Slurm job" in each.message for each in study.list_trials()) < JOBS:
            with contextlib.suppress(TimeoutError):
                study.wait(2)
        print(f"{JOBS} jobs are queued, and say why, after {time.monotonic() - began:.0f} s")
        before, used = count_calls(), processor_seconds()
        with contextlib.suppress(TimeoutError):
            study.wait(IDLE_SECONDS)
        share = (processor_seconds() - used) / IDLE_SECONDS
        print(f"then {count_calls() - before} calls of squeue in {IDLE_SECONDS} s, and {share:.1%} of a core")


def compare(folder: Path, slurm: Slurm, count_calls: Callable[[], int]) -> None:
    """The same jobs, with a worker that lists the queue at every poll."""
    [scope] = (folder / "shared/jobs").iterdir()
    settings = SlurmSettings(folder=str(folder / "shared"), squeue_interval=1e-6)
    with contextlib.closing(SlurmWorker(settings, WorkerContext(name="hpc", scope=scope.name, home=folder))) as worker:
        assert len(worker.poll()) == JOBS
        before, ours = count_calls(), seconds(worker.poll, 10)
        print(f"a poll: {(count_calls() - before) / 10:g} squeue, {ours:.3f} s")
    bare = seconds(lambda: slurm("squeue", "--noheader"), 10)
    print(f"a bare squeue: {bare:.3f} s; ratio {ours / bare:.1f}")
    numbers = slurm.jobs("s-")
    each = seconds(lambda: [slurm("squeue", "--noheader", f"--jobs={number}") for number in numbers], 1)
    print(f"one squeue for each job: {each:.1f} s; ratio {ours / each:.3f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, start_slurm(folder := Path(scratch)) as slurm:
        for name in "bin", "code", "home":
            (folder / name).mkdir()
        (calls := folder / "calls").touch()
        intercept(folder / "bin", "squeue", f'echo >>{calls}; exec "$REAL" "$@"')
        worker = {"kind": "slurm", "folder": str(folder / "shared")}
        (folder / "home/config.yaml").write_text(json.dumps({"workers": {"hpc": worker}}))
        path = f"{folder}/bin:{os.environ['PATH']}"
        os.environ.update(PATH=path, SLURM_CONF=slurm.conf, TUNERY_HOME=str(folder / "home"))
        slurm.fill()
        with contextlib.chdir(folder / "code"):
            follow(lambda: calls.stat().st_size)
        compare(folder, slurm, lambda: calls.stat().st_size)


if __name__ == "__main__":
    main()
