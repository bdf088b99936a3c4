import pytest

from tests.rig import on_sqlite, spec, until

pytestmark = on_sqlite

PROGRAMS = {
    "epochs": "epoch {step} loss={loss}",
    "no step": "loss={loss}",
    "another metric": "step {step} train={loss}",
    "another metric and no step": "train={loss}",
    "only the epoch": "Epoch {step}/1000",
    "steps within epochs": "Epoch {step}, Step [5/10] loss={loss}\nEpoch {step}, Step [10/10] loss={loss}",
}


def log(first, last, line=PROGRAMS["epochs"]):
    return "lr=0.1\n" + "".join(line.format(step=step, loss=1000 - step) + "\n" for step in range(first, last + 1))


@pytest.mark.parametrize("line", PROGRAMS.values(), ids=PROGRAMS)
def test_a_trial_that_resumes_may_take_any_number_of_jobs(jobs, line):
    study = jobs()
    study.lose(*(log(first, first + 5, line) for first in range(1, 40, 4)))
    assert study.finish("loss=1\n").state == "succeeded"


@pytest.mark.parametrize("line", PROGRAMS.values(), ids=PROGRAMS)
def test_one_that_starts_from_nothing_fails_in_its_third_job_though_each_gets_a_little_further(jobs, line):
    trial = jobs().lose(*(log(1, last, line) for last in (20, 21, 23)))
    assert trial.state == "failed"
    assert trial.message.startswith("reached its wall time; it started from nothing 3 times")
    assert "needs to resume from TUNERY_OUTPUT_DIR" in trial.message


def test_a_job_may_hold_only_one_epoch(jobs):
    assert jobs(name="resumes").lose(*(log(step, step) for step in range(1, 9))).state == "pending"
    assert jobs(name="restarts").lose(*[log(1, 1)] * 3).state == "failed"


def test_a_short_trial_that_is_preempted_here_and_there_gets_to_finish(jobs):
    study = jobs()
    for last in 20, 19, 3, 8:
        study.lose(log(1, last), seconds=100 * last)
    assert study.finish(log(1, 30)).state == "succeeded"


def test_runs_too_short_or_too_unlike_for_a_wall_time_are_only_unlucky(jobs):
    brief, unlike = jobs(name="brief"), jobs(name="unlike")
    assert brief.lose(*[log(1, 5)] * 6, seconds=3).state == "pending"
    assert brief.lose(log(1, 5), seconds=3).message.endswith("; 6 runs were lost")
    assert [unlike.lose(log(1, last), seconds=60 * last).state for last in (100, 80, 78)] == ["pending"] * 3


def test_a_wall_time_of_a_minute_may_be_enforced_half_a_minute_late(jobs):
    study = jobs()
    assert [study.lose(log(1, last), seconds=last).state for last in (88, 60, 61)][-1] == "failed"


def test_a_run_that_is_lost_as_it_starts_says_nothing_about_resuming(jobs):
    study = jobs()
    study.lose(log(1, 1), log(1, 1), log(1, 1), None, "", seconds=2)
    assert study.lose(log(1, 10), None, "lr=0.1\n", None, log(11, 20), None, None, None).state == "pending"


def test_a_silent_program_gets_six_runs_and_is_told_what_to_print(jobs):
    trial = jobs().lose(*[""] * 6)
    assert trial.state == "failed"
    assert "6 runs were lost. If it is longer than a job" in trial.message


@pytest.mark.parametrize("line", [PROGRAMS["epochs"], PROGRAMS["no step"]])
def test_one_that_never_gets_past_its_checkpoint_fails_in_the_end(jobs, line):
    assert jobs().lose(log(1, 20, line), *[log(19, 28, line)] * 7).state == "failed"


def test_one_that_has_to_start_over_once_may_catch_up(jobs):
    whole = [log(first, first + 2) for first in range(1, 27, 3)]
    assert jobs().lose(*whole, *whole).state == "pending"


def test_a_metric_file_that_is_read_from_its_start_shows_progress_unless_it_repeats_itself(jobs):
    assert jobs(name="resumes").lose(*(log(1, 5 * run) for run in range(1, 9))).state == "pending"
    assert jobs(name="restarts").lose(*(log(1, 5) * run for run in range(1, 4))).state == "failed"


def test_the_timeout_covers_all_the_runs_that_resumed_each_other(jobs):
    study = jobs(run={"command": "true", "workers": ["local"], "timeout": "150m", "on_timeout": "stop"})
    trial = study.lose(log(1, 5), None, log(6, 10), log(11, 15))
    assert (trial.state, trial.message) == ("stopped", "timed out after 2h30m, and counts by its value so far")


def test_a_client_that_resumes_may_let_any_number_of_leases_lapse(client, raw):
    study = client.create_study(spec())
    for step in range(1, 16, 2):
        (trial,) = raw.GetSuggestion(study="s", lease={"nanos": 50_000_000}).trials
        reports = [{"metrics": {"loss": 1 / each}, "step": each} for each in (step, step + 1)]
        raw.ReportMetrics(study="s", trial=1, run=trial.run, reports=reports)
        until(lambda: study.get_trial(1).state != "running")
    trial = study.suggest()
    trial.complete()
    assert (trial.number, trial.state, trial.metrics, trial.curve().total) == (1, "succeeded", {"loss": 1 / 16}, 16)
