"""A log on the shared folder, and the stores that are read where the manager shares no folder with jobs."""

import pytest

from tests.workers.polling.released_cursor import resume
from tunery_workers import JobState
from tunery_workers.dlts.logs import GAP

STORES = ["default", "blob", "elasticsearch"]
GATE = 'until [ -e "$OUT/gate" ]; do sleep 0.01; done'


@pytest.fixture
def bench_on(bench_with, platform, tmp_path):
    def make(store, **changes):
        platform.store = store
        return bench_with(shared=[], folder=str(tmp_path), **changes)

    return make


def numbers(first, last):
    return b"".join(b"%d\n" % number for number in range(first, last + 1))


def read(bench, job, cursor=""):
    data = b""
    while (chunk := bench.worker.read_log(job.name, cursor)).data:
        data, cursor = data + chunk.data, chunk.cursor
    return data, chunk.cursor


@pytest.mark.parametrize("store", STORES)
def test_only_the_programs_output_is_read_with_its_exit_code(bench_on, store):
    status, log = bench_on(store).run("seq 250; printf '%0300000d\\n' 1; printf end; exit 3")
    assert (status.state, status.exit_code) == (JobState.FAILED, 3)
    assert log == numbers(1, 250) + b"%0300000d\n" % 1 + b"end"


@pytest.mark.parametrize("store", ["default", "blob"])
@pytest.mark.parametrize(("last", "is_cut"), [(125, False), (400, True)])
def test_a_window_that_slides_repeats_nothing_and_shows_a_gap(bench_on, platform, tmp_path, store, last, is_cut):
    bench, platform.window = bench_on(store), 80
    job = bench.start(f"seq 70; echo ready; {GATE}; seq 71 {last}")
    first, cursor = read(bench, job)
    (tmp_path / "outputs" / job.outputs / "gate").touch()
    bench.restart()
    assert bench.wait(job).state is JobState.SUCCEEDED
    assert first == numbers(1, 70) + b"ready\n"
    assert bench.log(job, cursor) == (GAP + numbers(last - 78, last) if is_cut else numbers(71, last))


@pytest.mark.parametrize("store", STORES)
def test_the_log_goes_on_with_a_new_attempt(bench_on, platform, store):
    bench = bench_on(store)
    job = bench.start('if [ -e "$OUT/x" ]; then echo again; else touch "$OUT/x"; echo ready; sleep 600; fi')
    cursor = read(bench, job)[1]
    platform.preempt(job.name)
    bench.wait(job)
    assert bench.log(job, cursor).split() == [b"again"]


def test_a_job_has_not_ended_until_the_store_has_its_last_line(bench_on, platform):
    bench, platform.lag = bench_on("elasticsearch"), 2
    bench.worker.submit(job := bench.job("echo loss=1"))
    bench.until(lambda: "end of its log" in bench.status(job).message, "the job's end")
    assert bench.status(job).state is JobState.RUNNING
    platform.lag = 0
    assert (bench.wait(job).state, bench.log(job)) == (JobState.SUCCEEDED, b"loss=1\n")


def test_a_cluster_that_serves_no_logs_is_named(bench_on):
    bench = bench_on("nfs", log_timeout=0.01)
    status, log = bench.run("echo loss=1; exit 3")
    assert (status.state, status.exit_code) == (JobState.FAILED, None)
    assert b"give the worker a `shared` folder" in log
    assert bench.run()[0].state is JobState.SUCCEEDED


@pytest.mark.parametrize("store", ["default", "blob"])
def test_a_window_that_begins_with_the_programs_own_plus_sign_is_read(bench_on, platform, store):
    bench, platform.window = bench_on(store), 10
    assert bench.run("seq 50 | sed 's/^/+ /'; echo loss=1")[1] == GAP + b"".join(
        [*(b"+ %d\n" % number for number in range(43, 51)), b"loss=1\n"]
    )


def test_a_cursor_of_the_first_release_resumes_at_its_byte_of_a_shared_file(bench):
    assert resume(bench, '[533, null, "", [true, 1798710270.0, null]]') == (True, b"rest\n")


@pytest.mark.parametrize(
    ("store", "cursor"),
    [
        ("default", '[155, null, "530074cf3e5e15e0", [true, 1798710270.0, null]]'),
        ("blob", '[155, null, "530074cf3e5e15e0", [true, 1798710270.0, null]]'),
        ("elasticsearch", '[0, "1.155", "", [true, 1798710271.0, null]]'),
    ],
)
def test_a_cursor_of_the_first_release_resumes_at_its_line_of_a_store(bench_on, store, cursor):
    assert resume(bench_on(store), cursor) == (True, b"rest\n")


def test_the_part_of_a_log_file_that_has_been_read_takes_no_disk(bench, platform):
    size = 24 << 20
    bench.worker.submit(job := bench.job(f"yes {'x' * 1023} | head -c {size}"))
    bench.wait(job)
    assert len(bench.log(job)) == size
    (log,) = platform.folder.rglob(f"logs/{job.name}*.log")
    assert log.stat().st_blocks * 512 < size / 2
