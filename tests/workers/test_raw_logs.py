import itertools

from tunery_server.collectors.mask import Mask
from tunery_server.execution.runs.log_reader import read_masked
from tunery_workers import LogChunk, raw_logs
from tunery_workers.agents import hub
from tunery_workers.interface import MAX_CHUNK, MAX_UNSTORED


def test_the_disk_of_what_is_stored_is_given_back(tmp_path):
    (log := tmp_path / "log").write_bytes(whole := b"x" * 3 * MAX_UNSTORED)
    raw_logs.give_back(log, 0, raw_logs.spent(len(whole)))
    assert log.stat().st_blocks * 512 < 2 * MAX_UNSTORED
    assert log.read_bytes()[-MAX_UNSTORED:] == whole[-MAX_UNSTORED:]


def test_a_log_that_is_gone_or_too_short_is_left_alone(tmp_path):
    raw_logs.give_back(log := tmp_path / "log", 0, MAX_UNSTORED)
    log.write_bytes(b"short")
    raw_logs.give_back(log, 0, MAX_UNSTORED)
    assert log.read_bytes() == b"short"


def test_the_manager_reads_no_further_past_what_it_has_stored_than_it_promises():
    """At worst each piece ends as a secret begins, and an agent is asked for more ahead of that."""
    ends = itertools.count(MAX_CHUNK, MAX_CHUNK)
    output = read_masked(lambda _: LogChunk(b"s" * MAX_CHUNK, str(next(ends))), "", Mask(["secret"]), job_ended=False)
    assert int(output.cursor) + hub.READ_AHEAD_BYTES + 2 * MAX_CHUNK < MAX_UNSTORED


def test_giving_back_nothing_keeps_the_whole_log(tmp_path):
    (log := tmp_path / "log").write_bytes(b"loss=1\n")
    raw_logs.give_back(log, 0, raw_logs.spent(7))
    assert log.read_bytes() == b"loss=1\n"
