from tests.replies import study_status, trial_status
from tunery_cli.output.progress import StudyProgress


def lines(progress, status, *trials):
    return [line for line, _ in progress.update(status, list(trials), live=False)]


def test_under_noise_the_best_so_far_is_an_estimate_and_is_told_when_it_has_changed():
    progress, noisy = StudyProgress(study_status()), study_status(best_trial=1, noise={"loss": 1})
    assert lines(progress, study_status(best_trial=1), trial_status(1, 2, (2, None, 1))) == [
        "trial 1 succeeded: loss=2 (best so far) []"
    ]
    assert lines(progress, noisy, trial_status(1, 2, (3, 0.7, 2)), trial_status(2, 4, (3, 0.7, 2), repeat_of=1)) == [
        "trial 2 succeeded: loss=4 (repeat of 1) []",
        "best so far: trial 1, loss=3.0 ± 0.7 on a new seed (from 2 runs; its first run gave 2)",
    ]
    assert lines(progress, noisy, trial_status(3, 9, (9, 1, 1))) == ["trial 3 succeeded: loss=9 []"]


def test_the_best_trial_is_read_again_when_its_estimate_may_have_changed():
    progress, status = StudyProgress(study_status()), study_status(best_trial=1, noise={"loss": 1})
    lines(progress, status, trial_status(1, 2, (3, 0.7, 2)))
    assert not progress.lacks_best(status, [trial_status(3, 9, state="running")])
    assert progress.lacks_best(status, [trial_status(3, 9, repeat_of=1)])
    assert progress.lacks_best(study_status(best_trial=1, noise={"loss": 2}), [])
