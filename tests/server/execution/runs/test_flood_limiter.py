from unittest.mock import Mock

import pytest

from tunery.v1.spec_pb2 import ON_TIMEOUT_STOP, RunSpec
from tunery_server.execution.runs.flood_limiter import ABANDON_READS, is_worth_collecting
from tunery_server.store.records import Cancel
from tunery_workers import JobState, JobStatus

TIMED_OUT = JobStatus(state=JobState.FAILED, timed_out=True)


@pytest.mark.parametrize(
    ("status", "cancel", "spec", "is_collected"),
    [
        (JobStatus(state=JobState.RUNNING), Cancel.NO, RunSpec(), True),
        (JobStatus(state=JobState.SUCCEEDED), Cancel.STOP_UNLESS_DONE, RunSpec(), True),
        (TIMED_OUT, Cancel.NO, RunSpec(on_timeout=ON_TIMEOUT_STOP), True),
        (TIMED_OUT, Cancel.NO, RunSpec(), False),
        (JobStatus(state=JobState.FAILED), Cancel.NO, RunSpec(), False),
        (JobStatus(state=JobState.RUNNING), Cancel.STOP, RunSpec(), False),
    ],
)
def test_only_a_flood_that_can_give_no_result_is_skipped(status, cancel, spec, is_collected):
    launch = Mock(spec=["spec"])
    launch.spec = spec
    assert is_worth_collecting(Mock(launch=launch, reads_behind=ABANDON_READS), status, cancel) == is_collected
    assert is_worth_collecting(Mock(launch=launch, reads_behind=1), status, cancel)
