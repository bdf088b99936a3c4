"""`tunery confirm`, and what the other commands say of noisy results. They run in this process, which is quicker."""

import csv
import io
import json
import re

import pytest
from click.testing import CliRunner

from tests import rig
from tunery import Estimate, Study
from tunery.analysis.estimates import with_error
from tunery_cli.main import tunery

pytestmark = rig.on_sqlite

LUCKY_FIRST = 'case $TUNERY_TRIAL in 1) echo loss=1;; 2) echo loss=3;; *) echo "loss={{ x }}.$TUNERY_TRIAL";; esac'
POINTS = {"parameters": {"x": {"type": "int", "min": 0, "max": 99}}, "initial": [{"x": 9}, {"x": 3}]}
BY_SEED = r"loss=[\d.]+ ± [\d.]+ on a new seed"


@pytest.fixture
def command(client):
    def run(*arguments, code=0):
        done = CliRunner().invoke(tunery, [*map(str, arguments), "--address", client.address], catch_exceptions=False)
        assert done.exit_code == code, done.output
        return done

    return run


def test_a_lucky_winner_of_an_ended_study_loses_on_new_seeds(client, command):
    study = client.create_study(rig.managed(LUCKY_FIRST, 2, {"parallel": 2}, **POINTS)).wait()
    output = command("confirm", "s", "--top", 2, "--repeats", 2).stdout
    assert output.startswith("queued 4 repeats of trials 1, 2\n")
    assert len(re.findall(r"succeeded: loss=9\.\d \(repeat of 1\)", output)) == 2
    assert re.search(f"the leaders:\n  trial 2: {BY_SEED}.*\n  trial 1: {BY_SEED}", output)
    assert "\nthe winner has changed from trial 1 to trial 2" in output
    assert re.search(rf"\nbest: trial 2, {BY_SEED} \(from 3 runs; its first run gave 3\)\n  x=3\n", output)
    assert (study.state, study.last_status.counts["succeeded"]) == ("succeeded", 6)


def test_an_exact_winner_is_shown_as_before(client, command):
    client.create_study(rig.managed("echo loss={{ x }}", 2, **POINTS)).wait()
    output = command("confirm", "s", "--top", 1, "--repeats", 1).stdout
    assert "every seed gave the same result" in output
    assert "the winner is still trial 2\nbest: trial 2, loss=3\n" in output
    best = command("best", "s")
    assert (best.stdout.split(), best.stderr) == (
        ["number", "state", "loss", "x", "message", "2", "succeeded", "3", "3"],
        "",
    )


def test_repeats_that_all_fail_are_an_error(client, command):
    client.create_study(rig.managed('[ "$TUNERY_TRIAL" = 1 ] && echo loss=1')).wait()
    errors = command("confirm", "s", "--repeats", 1, code=1).stderr
    assert "1 of the 1 repeats did not succeed: trial 2\nto see why: tunery logs s 2" in errors


def test_a_study_with_no_result_has_nothing_to_confirm(client, command):
    client.create_study(rig.spec())
    assert "has a result yet, so there is nothing to confirm" in command("confirm", "s", code=1).stderr


def test_clients_run_the_repeats_and_every_list_then_shows_the_estimate(client, command):
    study = client.create_study(rig.spec(budget={"max_trials": 1, "max_cost": 50, "cost_metric": "dollars"}))
    study.optimize(lambda _: {"loss": 1, "dollars": 2})
    assert "wait for its clients" in command("confirm", "s", "--repeats", 2).stderr
    estimate = study.optimize(lambda trial: {"loss": trial.number, "dollars": 2}).estimate["loss"]
    text, best = with_error(estimate), command("best", "s")
    assert best.stderr == f"trial 1: loss={text} on a new seed (from 3 runs; its first run gave 1)\n"
    assert re.search(f"{text} +6 of 50 dollars", command("studies").stdout)
    header, _, second, _ = (re.split("  +", line) for line in command("trials", "s").stdout.splitlines())
    shown = dict(zip(header, second, strict=False))
    assert [shown[name] for name in ("loss", "estimate", "runs", "repeat_of", "cost")] == ["2", text, "3", "1", "2"]
    [row] = json.loads(command("best", "s", "--format", "json").stdout)
    assert (row["metrics"]["loss"], row["repeat_of"], row["estimate"]) == (1, None, {"loss": vars(estimate)})
    assert json.loads(command("studies", "--format", "json").stdout)[0]["best"] == estimate.mean
    rows = list(csv.DictReader(io.StringIO(command("trials", "s", "--format", "csv").stdout)))
    assert [(row["repeat_of"], row["estimate.loss.count"]) for row in rows] == [("", "3"), ("1", "3"), ("1", "3")]
    assert len({row["seed"] for row in rows}) == 3


def test_noise_that_only_a_model_sees_points_to_confirm(client, command, monkeypatch, tmp_path):
    monkeypatch.setattr(Study, "predict_best", lambda _: {"loss": Estimate(mean=1.52, error=0.3, count=1)})
    warning = (
        "probably lucky: expect about loss=1.5 ± 0.3 on a new seed\nto run the leaders on new seeds: tunery confirm s"
    )
    assert warning in command("run", rig.write_study(tmp_path, rig.managed("echo loss=1"))).stdout
    assert warning in command("best", "s").stderr
