"""The problems: 15 grids with seed noise, 15 tasks with learning curves, and 8 with a learning-rate schedule.

Each reads its data when first used.
"""

from benchmarks.training.problems import grids, lcbench, schedules, tables
from benchmarks.training.problems.problem import Parameters, Point, Problem, Training

__all__ = ["BY_NAME", "CURVES", "GRIDS", "SCHEDULES", "Parameters", "Point", "Problem", "Training"]

GRIDS: list[Problem] = [*grids.PROBLEMS]
CURVES: list[Problem] = [*lcbench.PROBLEMS, *tables.PROBLEMS]
SCHEDULES: list[Problem] = [*schedules.PROBLEMS]
BY_NAME = {problem.name: problem for problem in GRIDS + CURVES + SCHEDULES}
