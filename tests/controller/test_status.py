from tests.replies import study_status, trial_status
from tunery_controller import status
from tunery_controller.studyjob import StudyJob


def best_trial(trial):
    job = StudyJob({"metadata": {"name": "s", "namespace": "n", "generation": 1}, "spec": {}}, "cluster")
    return status.of_study(job, study_status(), trial, "", status.ACCEPTED, "now")["bestTrial"]


def test_the_best_result_is_the_estimate():
    noisy = best_trial(trial_status(1, 0.298, (0.3121, 0.004, 6), seed=7))
    assert (noisy["result"], noisy["metrics"], noisy["seed"]) == ("loss=0.312 ± 0.004", {"loss": 0.298}, 7)
    assert noisy["estimate"] == {"loss": {"mean": 0.3121, "error": 0.004, "count": 6}}
    once = best_trial(trial_status(1, 0.298, (0.298, None, 1)))
    assert (once["result"], once["estimate"]) == ("loss=0.298", {"loss": {"mean": 0.298, "count": 1}})
