"""What the test Slurm cannot show, since it has no cgroups and no accounting. The words are those of Slurm's source."""

import pytest

from tunery_workers import JobState, RefusedError, SettingsError, WorkerError
from tunery_workers.slurm.errors import QuotaFullError, sbatch_error
from tunery_workers.slurm.queue import QueueEntry
from tunery_workers.slurm.status import JobFiles, of_job, own_entry


def entry(state, reason="None", nodes="node1", number="7"):
    return QueueEntry(number, state, None, None, nodes, "main", reason)


def status(listed, may_wait=True, **files):
    return of_job(JobFiles(id="7", **files), listed, is_gone=listed is None, may_wait=may_wait, now=0)


@pytest.mark.parametrize("result", ["exited 137", "exited 0"])
@pytest.mark.parametrize(("listed", "notice"), [(entry("OUT_OF_MEMORY"), ""), (None, "OUT_OF_MEMORY")])
def test_out_of_memory_is_the_trials_fault_whatever_its_shell_exits_with(result, listed, notice):
    ended = status(listed, started=1, result=result, notice=notice)
    assert (ended.state, ended.message) == (JobState.FAILED, "out of memory; raise `resources.memory`")


def test_a_result_counts_only_once_slurm_has_ended_the_job_or_is_long_in_doing_so():
    assert status(entry("COMPLETING"), started=1, result="exited 0").state is JobState.RUNNING
    assert status(entry("COMPLETING"), may_wait=False, started=1, result="exited 0").state is JobState.SUCCEEDED


def test_replicas_that_exit_0_in_a_preemptions_grace_time_have_not_succeeded():
    assert status(entry("COMPLETED"), started=1, result="exited 0", marks={"terminated"}).state is JobState.LOST


def test_a_job_that_finished_by_itself_just_past_its_wall_time_has_succeeded():
    assert status(entry("TIMEOUT"), started=1, result="exited 0").state is JobState.SUCCEEDED
    assert status(entry("TIMEOUT"), started=1, result="exited 0", notice="TIMEOUT").state is JobState.LOST


def test_a_batch_script_that_failed_outweighs_its_programs_success():
    assert status(entry("FAILED"), started=1, result="exited 0").state is JobState.LOST


def test_a_job_that_was_killed_is_lost_once_its_files_are_overdue():
    assert status(entry("TIMEOUT"), started=1).state is JobState.RUNNING
    assert status(entry("TIMEOUT"), may_wait=False, started=1).state is JobState.LOST


@pytest.mark.parametrize(
    ("reason", "state", "words"),
    [
        ("QOSMaxGRESPerUser", JobState.WAITING, "a limit of the QOS is reached (QOSMaxGRESPerUser)"),
        ("AssocGrpBillingMinutes", JobState.WAITING, "a limit of the account is reached"),
        ("ReqNodeNotAvail, Reserved for maintenance", JobState.WAITING, "down, drained or reserved"),
        ("SomethingNew", JobState.WAITING, "job 7: SomethingNew"),
        ("QOSMaxWallDurationPerJobLimit", JobState.REFUSED, "a limit on single jobs"),
        ("launch failed requeued held", JobState.LOST, "could not launch"),
    ],
)
def test_a_reason_becomes_a_sentence(reason, state, words):
    waiting = status(entry("PENDING", reason, nodes=""))
    assert waiting.state is state
    assert words in waiting.message


def test_a_job_that_is_too_long_for_one_of_its_partitions_may_start_in_another():
    assert status(entry("PENDING", "PartitionTimeLimit", nodes="")._replace(partitions="a,b")).state is JobState.WAITING


def test_a_refused_request_of_the_same_name_is_not_taken_for_the_job():
    refused, queued = entry("FAILED", nodes="", number="6"), entry("PENDING", nodes="")
    assert own_entry(JobFiles(), [refused]) is None
    assert own_entry(JobFiles(), [refused, queued]) == queued


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("allocation failure: Invalid account or account/partition combination specified", SettingsError),
        ("allocation failure: Invalid qos specification", SettingsError),
        ("sbatch: error: Please name a project\nallocation failure: Unspecified error", SettingsError),
        ("sbatch: error: AssocMaxSubmitJobLimit\nsbatch: error: Batch job submission failed: ...", QuotaFullError),
        ("sbatch: error: Slurm job queue full, sleeping and retrying", QuotaFullError),
        ("sbatch: error: QOSMaxGRESPerJob\nallocation failure: Job violates accounting/QOS policy", RefusedError),
        ("allocation failure: Unable to contact slurm controller (connect failure)", WorkerError),
        ("allocation failure: Required node not available (down, drained or reserved)", WorkerError),
        ("", WorkerError),
    ],
)
def test_only_a_mistake_is_refused_and_the_rest_waits(said, kind):
    assert type(sbatch_error("login", said)) is kind
