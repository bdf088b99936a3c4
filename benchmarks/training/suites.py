"""The suites: which problems are run, and in what unit their budgets are counted."""

import zlib
from enum import Enum
from typing import NamedTuple

from benchmarks.training.problems import BY_NAME, CURVES, GRIDS, SCHEDULES, Problem


class Unit(Enum):
    TRIALS = "trials"
    """A repeat counts as a trial."""
    TRAININGS = "full trainings"
    """The epochs of a typical full training. Only under this unit do trials report their curves."""
    MEDIAN_RUNS = "median runs' time"
    """The seconds of the problem's median run."""


class Suite(NamedTuple):
    problems: list[Problem]
    unit: Unit
    budgets: tuple[int, ...]


SUITES = {
    "grids": Suite(GRIDS, Unit.TRIALS, (50, 100)),
    "curves": Suite(CURVES, Unit.TRAININGS, (5, 10, 20)),
    "schedules": Suite(SCHEDULES, Unit.TRAININGS, (5, 10, 20)),
    "cost": Suite(GRIDS + [each for each in CURVES if each.family == "LCBench"], Unit.MEDIAN_RUNS, (30,)),
    "defaults": Suite(GRIDS + CURVES, Unit.TRIALS, (15, 50)),
}
BATCHES = (1, 8)


class Case(NamedTuple):
    suite: str
    tuner: str
    problem: str
    batch: int
    """How many trials run at a time."""
    seed: int


class Setup(NamedTuple):
    """What a tuner is told before its first trial."""

    problem: Problem
    batch: int
    seed: int
    unit: Unit
    budget: int

    @classmethod
    def of(cls, case: Case, budget: int) -> "Setup":
        # Problems of one family share a space. With one seed they would share their first points too.
        seed = zlib.crc32(f"{case.problem} {case.seed}".encode()) % 2**31
        return cls(BY_NAME[case.problem], case.batch, seed, SUITES[case.suite].unit, budget)

    @property
    def unit_size(self) -> float:
        """One unit of the budget, in trials, epochs or seconds."""
        if self.unit is Unit.MEDIAN_RUNS:
            return self.problem.median_seconds
        return self.problem.epochs if self.unit is Unit.TRAININGS else 1
