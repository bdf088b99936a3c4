"""The problems: 15 grids with seed noise, and 15 tasks with learning curves. Each reads its data when first used."""

from benchmarks.training.problems import grids, lcbench, tables
from benchmarks.training.problems.problem import Parameters, Point, Problem, Training

__all__ = ["BY_NAME", "CURVES", "GRIDS", "Parameters", "Point", "Problem", "Training"]

GRIDS: list[Problem] = [*grids.PROBLEMS]
CURVES: list[Problem] = [*lcbench.PROBLEMS, *tables.PROBLEMS]
BY_NAME = {problem.name: problem for problem in GRIDS + CURVES}
