"""Runs a tuner on a problem, and keeps the peers' results."""

import json
import random
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.search.peers import Optuna, Vizier
from benchmarks.search.problems import Problem

CACHE = Path(__file__).with_name("peers.jsonl")
PEERS = {
    "Optuna TPE": ("optuna", partial(Optuna, "TPESampler")),
    "Optuna CMA-ES": ("optuna", partial(Optuna, "CmaEsSampler")),
    "Optuna GP": ("optuna", partial(Optuna, "GPSampler")),
    "Vizier": ("google-vizier", Vizier),
}


class Case(NamedTuple):
    tuner: str
    problem: str
    seed: int
    batch: int


Curve = list[tuple[int, float]]
"""Each trial that became the best as the tuner saw it, with its value less the noise."""


def value_after(curve: Curve, trials: int) -> float:
    return next(value for number, value in reversed(curve) if number <= trials)


def run(tuner: Any, problem: Problem, seed: int, batch: int, trials: int) -> Curve:
    function, rng = problem.make(seed), random.Random(seed)
    curve: Curve = []
    best = float("inf")
    for done in range(0, trials, batch):
        values = [float(function(point)) for point in tuner.ask(min(batch, trials - done))]
        seen = [problem.noise(value, rng) if problem.noise else value for value in values]
        tuner.tell(seen)
        for number, (value, reported) in enumerate(zip(values, seen, strict=True), done + 1):
            if reported < best:
                best = reported
                curve.append((number, float(f"{value:.5g}")))
    return curve


def remember(case: Case, curve: Curve) -> None:
    line = {**case._asdict(), "version": version(PEERS[case.tuner][0]), "curve": curve}
    with CACHE.open("a") as file:
        file.write(json.dumps(line, separators=(",", ":")) + "\n")


def remembered(only: str = "") -> dict[Case, Curve]:
    """Leaves out the results of any Optuna but the one installed."""
    lines = map(json.loads, CACHE.read_text().splitlines() if CACHE.exists() else [])
    return {
        Case(*(line[key] for key in Case._fields)): line["curve"]
        for line in lines
        if only in ("", line["tuner"]) and (line["tuner"] == "Vizier" or line["version"] == version("optuna"))
    }
