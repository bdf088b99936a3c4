"""Tables of small networks under a learning-rate schedule, where a high rate lags for long and wins at the end.

They are trained here, when first used, which takes about a minute each.
"""

import math
import zlib
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from benchmarks.training.problems.problem import Point, Training
from benchmarks.training.problems.ranges import linear, log
from benchmarks.training.problems.tables import Table

_RUNS = 400
_EPOCHS = 24
_HIDDEN = 48
_VALIDATION = 600
_PARAMETERS = {
    "lr": log(1e-3, 1.0),
    "momentum": linear(0.0, 0.95),
    "batch_size": log(16, 128, "int"),
    "weight_decay": log(1e-6, 1e-2),
}
_SCHEDULES: dict[str, Callable[[float], float]] = {
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "linear": lambda done: 1 - done,
    "steps": lambda done: 0.1 ** ((done >= 0.6) + (done >= 0.85)),
}


@cache
def _examples(dataset: str) -> tuple[np.ndarray, np.ndarray]:
    """Shuffled and standardized. The targets have one column a class, or one for a number."""
    from sklearn import datasets, preprocessing, utils

    if dataset == "friedman":
        x, y = datasets.make_friedman1(2400, noise=0.5, random_state=0)
        targets = preprocessing.scale(y)[:, None]
    else:
        clusters = {"n_informative": 10, "n_classes": 5, "n_clusters_per_class": 3, "random_state": 0}
        is_digits = dataset == "digits"
        x, y = datasets.load_digits(return_X_y=True) if is_digits else datasets.make_classification(2400, **clusters)
        targets = np.eye(y.max() + 1)[y]
    return utils.shuffle(preprocessing.scale(x).astype("f4"), targets.astype("f4"), random_state=0)


class _Network:
    """One hidden layer, under SGD with momentum. Its loss is the cross-entropy, or for a number the squared error."""

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator) -> None:
        first, second = rng.normal(0, inputs**-0.5, (inputs, _HIDDEN)), rng.normal(0, 0.1, (_HIDDEN, outputs))
        self._weights = [each.astype("f4") for each in (first, np.zeros(_HIDDEN), second, np.zeros(outputs))]
        self._velocities = [np.zeros_like(each) for each in self._weights]

    def loss(self, x: np.ndarray, targets: np.ndarray) -> float:
        predicted = self._forward(x)[1]
        if targets.shape[1] == 1:
            return float(np.square(predicted - targets).mean())
        return float(-np.log((predicted * targets).sum(1) + 1e-9).mean())

    def step(self, x: np.ndarray, targets: np.ndarray, lr: float, momentum: float, weight_decay: float) -> None:
        hidden, predicted = self._forward(x)
        at_output = (predicted - targets) / len(x)
        at_hidden = at_output @ self._weights[2].T * (hidden > 0)
        gradients = x.T @ at_hidden, at_hidden.sum(0), hidden.T @ at_output, at_output.sum(0)
        for weight, velocity, gradient in zip(self._weights, self._velocities, gradients, strict=True):
            velocity *= momentum
            velocity += gradient + weight_decay * weight
            weight -= lr * velocity

    def _forward(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hidden = np.maximum(x @ self._weights[0] + self._weights[1], 0)
        output = hidden @ self._weights[2] + self._weights[3]
        if output.shape[1] == 1:
            return hidden, output
        odds = np.exp(output - output.max(1, keepdims=True))
        return hidden, odds / odds.sum(1, keepdims=True)


class Scheduled(Table):
    epochs = max_epochs = _EPOCHS
    parameters = _PARAMETERS

    def __init__(self, dataset: str, schedule: str, position: int, *, tunes_epochs: bool = False) -> None:
        super().__init__("schedules", f"{dataset} {schedule}{' with tuned epochs' * tunes_epochs}", position)
        self._dataset, self._schedule = dataset, _SCHEDULES[schedule]
        if tunes_epochs:
            self.max_epochs = 2 * _EPOCHS - 4
            self.parameters = _PARAMETERS | {"epochs": linear(4, self.max_epochs, "int")}

    def _runs(self) -> Iterator[tuple[Point, Training]]:
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        for values in self._cube.decode(rng.random((_RUNS, len(self.parameters)))):
            point = self._cube.point(values)
            with np.errstate(all="ignore"):
                curve = [loss if math.isfinite(loss) else math.nan for loss in self._validation_losses(point)]
            yield point, Training(curve, len(curve))

    def _validation_losses(self, point: Point) -> Iterator[float]:
        (x, targets), rng = _examples(self._dataset), np.random.default_rng(0)
        network, epochs = _Network(x.shape[1], targets.shape[1], rng), point.get("epochs", _EPOCHS)
        for epoch in range(epochs):
            order = rng.permutation(np.arange(_VALIDATION, len(x)))
            batches = np.array_split(order, len(order) // point["batch_size"])
            for index, rows in enumerate(batches):
                lr = point["lr"] * self._schedule((epoch + index / len(batches)) / epochs)
                network.step(x[rows], targets[rows], lr, point["momentum"], point["weight_decay"])
            yield network.loss(x[:_VALIDATION], targets[:_VALIDATION])


PROBLEMS = [
    Scheduled("friedman", "cosine", 0),
    Scheduled("friedman", "steps", 1),
    Scheduled("clusters", "steps", 2),
    Scheduled("clusters", "cosine", 3),
    Scheduled("digits", "cosine", 4),
    Scheduled("digits", "linear", 5),
    Scheduled("friedman", "cosine", 6, tunes_epochs=True),
    Scheduled("clusters", "linear", 7, tunes_epochs=True),
]
