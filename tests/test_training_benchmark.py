"""The scoring of `benchmarks.training`, on a problem small enough to work out by hand."""

import math

import numpy as np
import pytest

pytest.importorskip("hpo_benchmarks")

from benchmarks.training import results, statistics
from benchmarks.training.problems import Problem, Training
from benchmarks.training.simulation import Score, Simulation
from benchmarks.training.suites import Case, Setup, Unit
from benchmarks.training.tuners.tuner import Recommendation, Suggestion, Tuner

TRUE_LOSSES = [4.0, 3.0, 2.0, 1.0, math.nan]
SECONDS = [10.0, 10.0, 10.0, 100.0, 10.0]


class Rows(Problem):
    """Every run looks better than its point is, by 0.5."""

    epochs = 2

    def train(self, point, seed):
        loss = self.true_loss(point) - 0.5
        return Training([loss + 1, loss], SECONDS[point["row"]])

    def true_loss(self, point):
        return TRUE_LOSSES[point["row"]]

    def _reference(self):
        return np.array(TRUE_LOSSES), np.array(SECONDS)

    def _reference_point(self, row):
        return {"row": row}


class InOrder(Tuner):
    def __init__(self, stops=()):
        self.stops = stops
        self.losses = {}

    def ask(self, number):
        return Suggestion({"row": number}) if number < 4 else None

    def report(self, number, epoch, loss):
        return number in self.stops

    def tell(self, number, loss, seconds, stopped):
        if not stopped:
            self.losses[number] = loss

    def recommend(self):
        best = min(self.losses, key=self.losses.get)
        return Recommendation({"row": best}, self.losses[best])


PROBLEM = Rows("test", "rows", 0)


def score(unit, budget, batch=1, stops=()):
    return Simulation(InOrder(stops), Setup(PROBLEM, batch, 0, unit, budget)).scores([budget])[budget]


def test_the_best_point_is_0_the_median_1_and_a_diverged_one_2():
    assert [PROBLEM.regret({"row": row}) for row in (3, 1, 4)] == [0, 1, 2]


def test_the_score_is_the_true_result_beside_the_claimed_one():
    assert score(Unit.TRIALS, 3) == Score(regret=0.5, claimed=0.25)


def test_a_replayed_seed_differs_from_its_first_run_in_the_last_digits_only():
    problem, tuner = Rows("test", "rows", 0), InOrder()
    problem.replays_seeds = True
    tuner.ask = lambda _: Suggestion({"row": 0})
    tuner.recommend = lambda: None
    Simulation(tuner, Setup(problem, 1, 0, Unit.TRIALS, 2)).scores([2])
    assert tuner.losses[0] == 3.5 != tuner.losses[1] == pytest.approx(3.5, abs=1e-8)


def test_a_stopped_trial_leaves_its_epochs_to_later_ones():
    assert score(Unit.TRAININGS, 2).regret == 1
    assert score(Unit.TRAININGS, 2, stops={0, 1}).regret == 0.5


def test_a_result_that_comes_after_the_time_is_spent_is_not_seen():
    assert score(Unit.MEDIAN_RUNS, 12, batch=8).regret == 0.5
    assert score(Unit.MEDIAN_RUNS, 13, batch=8).regret == 0


def test_the_best_latest_value_stands_in_until_a_trial_has_finished():
    assert score(Unit.TRAININGS, 1, batch=8).regret == 1


def test_a_ratio_uses_only_the_problems_that_both_tuners_have():
    own = {"shared": [Score(0.0), Score(0.02)], "own": [Score(2.0)]}
    assert statistics.ratio(own, {"shared": [Score(0.07)]}).value == pytest.approx(0.25)


def test_a_study_without_an_error_counts_as_a_miss():
    scores = [Score(0.2, 0.1, 0.07), Score(0.2, 0.1, 0.05), Score(0.2, 0.2), Score(0.2, 0.2, 0.0)]
    assert statistics.coverage({"problem": scores}) == 0.5


def test_a_later_line_adds_its_budgets_to_a_case(tmp_path):
    case, path = Case("grids", "random", "problem", 1, 0), tmp_path / "results.jsonl"
    results.append(path, case, "1.0", {50: Score(0.5, 0.25)})
    results.append(path, case, "1.0", {100: Score(1.0)})
    assert results.read(path) == {case: {50: Score(0.5, 0.25), 100: Score(1.0)}}
