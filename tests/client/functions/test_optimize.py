import re

import pytest

from tests.rig import spec
from tunery.errors import InvalidArgumentError


@pytest.mark.parametrize(
    ("sections", "why"),
    [
        ({"budget": {"max_trials": 2}}, "reached max_trials (2)"),
        ({"budget": {"patience": 2}}, "reached patience"),
        ({"budget": {"max_failed": 1}}, "reached max_failed"),
        ({}, "stopped by hand"),
    ],
)
def test_an_ended_study_says_why_and_its_advice_works(client, caplog, sections, why):
    study = client.create_study(spec(**sections))
    study.optimize(lambda trial: 1 / ("failed" not in why), max_trials=3, catch=ZeroDivisionError)
    study.stop()
    assert caplog.messages == []
    numbers = []
    study.optimize(numbers.append)
    [warning] = caplog.messages
    assert (numbers, f"study `s` has ended: {why}" in warning) == ([], True)
    eval(re.search(r"To go on, .*?(study\.\w+\(.*?\))", warning)[1])
    study.optimize(lambda trial: numbers.append(trial.number) or 0, max_trials=1)
    assert len(numbers) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_jobs": 0}, "n_jobs: must be a whole number"),
        ({"n_jobs": 1.5}, "n_jobs: must be a whole number"),
        ({"max_trials": -1}, "max_trials: must be a whole number"),
        ({"timeout": "soon"}, "timeout: 'soon' is not a duration"),
        ({"catch": "ValueError"}, "catch: must be an exception's class"),
        ({"run": {"retries": 1}}, "run: is for jobs"),
        ({"workers": []}, "workers: name at least one"),
        ({"workers": "local", "n_jobs": -1}, "how many jobs run at once"),
        ({"workers": "local", "run": {"command": "ls"}}, "run.command: does not apply to a function"),
        ({"workers": "local", "run": {"resource": {}}}, "did you mean `resources`"),
        ({"workers": "local", "python": {"locl": "python"}}, "python: `locl` is not in `workers`"),
        ({"workers": "local", "python": 3.11}, "python: must be a path or a command"),
        ({"workers": "locl"}, "did you mean `local`"),
    ],
)
def test_a_wrong_argument_is_named_and_costs_no_trial(client, arguments, message):
    study = client.create_study(spec())
    with pytest.raises(InvalidArgumentError, match=message):
        study.optimize(lambda trial: 1, **arguments)
    assert study.suggest().number == 1
