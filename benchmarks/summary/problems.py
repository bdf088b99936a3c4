"""Families of problems. Each seed draws a new problem: its parameters, optimum, weights, noise and budget."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Point = dict[str, Any]

EPOCHS = 10
OUT_OF_MEMORY = "OutOfMemoryError"
FLAKY = "ConnectionError"


@dataclass
class Problem:
    parameters: dict[str, dict[str, Any]]
    true_loss: Callable[[Point], float]
    """The mean over seeds, after all the training."""
    result: Callable[[Point, int], float]
    """On one seed."""
    trials: int
    sections: dict[str, Any] = field(default_factory=dict)
    """More of the study file."""
    failure: Callable[[Point, int], str] = lambda point, number: ""
    seconds: Callable[[Point, int], float] = lambda point, epochs: 1.0
    """What it costs to train so far."""
    is_pure_noise: bool = False
    is_table: bool = False
    """It has no results beyond its ranges."""
    narrow: str = ""
    """The parameter whose optimum lies beyond its range."""
    loss_without_divergence: Callable[[Point], float] | None = None

    @property
    def has_curves(self) -> bool:
        return "early_stopping" in self.sections


@dataclass(frozen=True)
class _Axis:
    """A number, and its place from 0 to 1 on its own scale."""

    name: str
    low: float
    high: float
    log: bool = False
    whole: bool = False

    def place(self, value: float) -> float:
        scale = math.log if self.log else float
        return (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))

    def parameter(self, default: float) -> dict[str, Any]:
        value = (
            self.low * (self.high / self.low) ** default if self.log else self.low + default * (self.high - self.low)
        )
        kind = {"type": "int", "default": round(value)} if self.whole else {"type": "float", "default": value}
        return {**kind, "min": self.low, "max": self.high, "scale": "log" if self.log else "linear"}


_AXES = [
    _Axis("lr", 1e-5, 1e-2, log=True),
    _Axis("width", 16, 512, log=True, whole=True),
    _Axis("weight_decay", 1e-6, 1e-2, log=True),
    _Axis("dropout", 0.1, 0.5),
    _Axis("warmup", 100, 1000, whole=True),
    _Axis("temperature", 0.5, 2.0),
    _Axis("clip", 0.1, 10.0, log=True),
]
_OPTIMIZERS = ["adam", "sgd", "lion"]


def _space(rng: random.Random) -> tuple[list[_Axis], dict[str, dict[str, Any]]]:
    axes = _AXES[: rng.choice([2, 3, 4, 5, 7])]
    parameters = {axis.name: axis.parameter(rng.uniform(0.05, 0.95)) for axis in axes}
    if rng.random() < 0.4:
        parameters["optimizer"] = {"type": "categorical", "values": _OPTIMIZERS, "default": "adam"}
    return axes, parameters


def _sections(rng: random.Random) -> dict[str, Any]:
    algorithm = rng.choice(["auto", "auto", "auto", "tpe", "random"])
    return {"algorithm": {"name": algorithm, "seed": rng.randrange(10**6)}, "repeats": rng.choice(["auto", "auto", 1])}


def _drawn(*keys: object) -> random.Random:
    return random.Random(repr(keys))


def _smooth(rng: random.Random, *, is_narrow: bool) -> Problem:
    """A sum of valleys, one of them lopsided, with an interaction. Some parameters do nothing."""
    axes, parameters = _space(rng)
    weights = [1.0] + [rng.choice([0, 0, 0.1, 0.3, 1]) for _ in axes[1:]]
    rng.shuffle(weights)
    optima = [rng.uniform(0.1, 0.9) for _ in axes]
    if is_narrow:
        optima[weights.index(1.0)] = rng.choice([rng.uniform(-0.6, -0.1), rng.uniform(1.1, 1.6)])
    penalties = {name: rng.choice([0, 0.02, 0.1]) for name in _OPTIMIZERS}
    skew, coupling, salt = rng.uniform(-1.5, 1.5), rng.uniform(-0.8, 0.8), rng.random()
    noise, shared = rng.choice([0, 0.003, 0.01, 0.03]), rng.choice([0, 0.7])

    def true_loss(point: Point) -> float:
        offsets = [axis.place(point[axis.name]) - optimum for axis, optimum in zip(axes, optima, strict=True)]
        offsets[0] *= math.exp(skew * math.tanh(offsets[0]) / 2)
        scaled = [math.sqrt(weight) * offset for weight, offset in zip(weights, offsets, strict=True)]
        valleys = sum(each**2 for each in scaled) + coupling * scaled[0] * scaled[1]
        return 0.2 + valleys + penalties.get(point.get("optimizer", ""), 0)

    def result(point: Point, seed: int) -> float:
        """Poor points are noisier, and a seed may be hard for all points."""
        loss, own = true_loss(point), _drawn(salt, point, seed).gauss(0, 1)
        return loss + noise * (shared * _drawn(salt, seed).gauss(0, 1) + own * math.sqrt(loss / 0.2))

    narrow = axes[weights.index(1.0)].name * is_narrow
    return Problem(parameters, true_loss, result, rng.choice([20, 30, 50]), _sections(rng), narrow=narrow)


def inside(rng: random.Random) -> Problem:
    return _smooth(rng, is_narrow=False)


def narrow(rng: random.Random) -> Problem:
    """The optimum of one parameter lies beyond its range."""
    return _smooth(rng, is_narrow=True)


def diverging(rng: random.Random) -> Problem:
    """Past some learning rate, the loss jumps to a plateau."""
    problem, edge = inside(rng), rng.uniform(0.6, 0.9)
    smooth, result = problem.true_loss, problem.result

    def jump(point: Point) -> float:
        return (2.3 - smooth(point)) * (_AXES[0].place(point["lr"]) > edge)

    problem.loss_without_divergence = smooth
    problem.true_loss = lambda point: smooth(point) + jump(point)
    problem.result = lambda point, seed: result(point, seed) + jump(point)
    return problem


def saturating(rng: random.Random) -> Problem:
    """As an error rate does, the loss levels off at chance. Half of the problems have a range that is too narrow."""
    problem, steepness = _smooth(rng, is_narrow=rng.random() < 0.5), rng.uniform(1, 4)
    smooth, result = problem.true_loss, problem.result
    problem.true_loss = lambda point: 0.05 + 0.85 * math.tanh(steepness * (smooth(point) - 0.2) ** 1.5)
    problem.result = lambda point, seed: problem.true_loss(point) + result(point, seed) - smooth(point)
    return problem


def _with_stopping(problem: Problem, rng: random.Random) -> Problem:
    """A trial takes some time to start, and a wider model takes longer for each epoch."""
    start, power = rng.choice([0, 2, 10]), rng.choice([0, 0.5])
    problem.sections["early_stopping"] = "auto"
    problem.seconds = lambda point, epochs: start + epochs * (point["width"] / 90) ** power
    return problem


def stopping(rng: random.Random) -> Problem:
    return _with_stopping(_smooth(rng, is_narrow=rng.random() < 0.5), rng)


def failing(rng: random.Random) -> Problem:
    """Wide models run out of memory, and any trial may lose a connection."""
    problem, widest, salt = inside(rng), rng.choice([100, 150, 250]), rng.random()

    def failure(point: Point, number: int) -> str:
        if _drawn(salt, number).random() < 0.12:
            return f"{FLAKY}: port {40000 + number} was reset"
        return f"{OUT_OF_MEMORY}: tried to allocate {point['width'] / 7:.2f} GiB" if point["width"] > widest else ""

    problem.failure = failure
    return problem


def noise(rng: random.Random) -> Problem:
    """No parameter does anything. The noise is normal, heavy-tailed, skewed or coarse."""
    (_, parameters), salt = _space(rng), rng.random()
    draw = rng.choice(
        [
            lambda own: own.gauss(0, 1),
            lambda own: own.gauss(0, 1) / math.sqrt(own.gammavariate(1.5, 2 / 3)),
            lambda own: own.expovariate(1) - 1,
            lambda own: round(own.gauss(0, 1.5)) / 1.5,
        ]
    )
    problem = Problem(
        parameters,
        lambda point: 0.5,
        lambda point, seed: 0.5 + 0.02 * draw(_drawn(salt, point, seed)),
        rng.choice([10, 20, 30, 50]),
        _sections(rng),
        is_pure_noise=True,
    )
    return _with_stopping(problem, rng) if rng.random() < 0.25 else problem


def real(rng: random.Random) -> Problem:
    """A public grid of real training runs with several seeds. The defaults are a point of its better half."""
    from benchmarks.training.problems import GRIDS

    grid = rng.choice(GRIDS)
    defaults = grid.point_at(rng.uniform(0.05, 0.5))
    parameters = {name: {**each, "default": defaults[name]} for name, each in grid.parameters.items()}
    return Problem(
        parameters,
        grid.true_loss,
        lambda point, seed: grid.train(point, seed).curve[-1],
        rng.choice([30, 50]),
        _sections(rng),
        is_table=True,
    )


FAMILIES = {
    family.__name__: family for family in (inside, narrow, diverging, saturating, stopping, failing, real, noise)
}


def problem_of(family: str, seed: int) -> Problem:
    return FAMILIES[family](random.Random(f"{family} {seed}"))
