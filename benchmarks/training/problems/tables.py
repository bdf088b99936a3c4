"""Tables of random runs with their curves: TaskSet (Metz et al.), and opda's AlexNet and DeBERTa (Nicholas Lourie).

A point gets the run that is nearest to it in the unit cube, so a table is flat between its rows. It has no seed noise.
"""

import json
import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from benchmarks.training.problems.data import cached_arrays, data_file
from benchmarks.training.problems.problem import Point, Problem, Training
from benchmarks.training.problems.ranges import UnitCube, linear, log


class Table(Problem):
    @abstractmethod
    def _runs(self) -> Iterator[tuple[Point, Training]]:
        """Keys of a point that are not parameters are ignored."""

    def train(self, point: Point, seed: int) -> Training:
        row, table = self._nearest(point), self._table
        return Training(table["curves"][row, : table["lengths"][row]].tolist(), float(table["seconds"][row]))

    def true_loss(self, point: Point) -> float:
        return float(self._losses[self._nearest(point)])

    def _reference(self) -> tuple[np.ndarray, np.ndarray]:
        curves, lengths = self._table["curves"], self._table["lengths"]
        return curves[np.arange(len(curves)), lengths - 1], self._table["seconds"]

    def _reference_point(self, row: int) -> Point:
        return self._cube.point(self._table["values"][row])

    def _nearest(self, point: Point) -> int:
        return int(np.square(self._units - self._cube.encode(self._cube.values(point))).sum(1).argmin())

    @cached_property
    def _cube(self) -> UnitCube:
        return UnitCube(self.parameters)

    @cached_property
    def _units(self) -> np.ndarray:
        return self._cube.encode(self._table["values"])

    @cached_property
    def _table(self) -> dict[str, np.ndarray]:
        return cached_arrays(self.name, self._read)

    def _read(self) -> dict[str, np.ndarray]:
        points, runs = zip(*self._runs(), strict=True)
        return {
            "values": np.array([self._cube.values(point) for point in points]),
            "curves": np.array([run.curve + [math.nan] * (self.max_epochs - len(run.curve)) for run in runs], float),
            "lengths": np.array([len(run.curve) for run in runs]),
            "seconds": np.array([run.seconds for run in runs], float),
        }


_TASKSET_TASKS = (
    "patch128_LSTM128_avg_bs64",
    "patch32_GRU128_bs128",
    "patch32_IRNN64_relu_avg_bs128",
    "patch32_LSTM128_bs128",
    "patch32_VRNN64_tanh_avg_bs128",
)
_TASKSET_PARAMETERS = {
    "learning_rate": log(1e-8, 10.0),
    "one_minus_beta1": log(1e-4, 1.0),
    "one_minus_beta2": log(1e-6, 1.0),
    "epsilon": log(1e-10, 1e3),
    "l1": log(1e-8, 10.0),
    "l2": log(1e-8, 10.0),
    "linear_decay": log(1e-7, 1e-4),
    "exponential_decay": log(1e-6, 1e-3),
}
_ALEXNET_PARAMETERS = {
    "epochs": linear(20, 100, "int"),
    "batch_size": log(128, 1024, "int"),
    "lr": log(5e-3, 50.0),
    "warmup_share": linear(0.0, 0.8),
    "momentum": linear(0.7, 1.0),
    "weight_decay": log(1e-6, 1e-3),
    "label_smoothing": linear(0.0, 0.5),
}
_DEBERTA_PARAMETERS = {
    "num_train_epochs": linear(1, 4, "int"),
    "train_batch_size": linear(16, 64, "int"),
    "learning_rate": log(1e-6, 1e-3),
    "warmup_share": linear(0.0, 0.6),
    "cls_drop_out": linear(0.0, 0.3),
}


class TaskSet(Table):
    """Adam's settings for a recurrent network on IMDB. A run that diverges goes on to the end, reporting NaN."""

    parameters = _TASKSET_PARAMETERS
    epochs = max_epochs = 50

    def __init__(self, task: str, position: int) -> None:
        super().__init__("TaskSet", task, position)
        self._file = f"FixedTextRNNClassification_imdb_{task}.json"

    def _runs(self) -> Iterator[tuple[Point, Training]]:
        for run in json.loads(data_file("taskset", self._file).read_text()):
            point = run["hp"] | {"one_minus_beta1": 1 - run["hp"]["beta1"], "one_minus_beta2": 1 - run["hp"]["beta2"]}
            # The first value was measured before training.
            yield point, Training(run["valid"]["loss"][1:], self.epochs)


def _opda_runs(model: str) -> Iterator[dict[str, Any]]:
    return map(json.loads, data_file("opda", f"{model}_tuning.results.jsonl").read_text().splitlines())


class AlexNet(Table):
    """The top-1 error on ImageNet. The number of epochs is a parameter, and a run ends at its first NaN."""

    parameters = _ALEXNET_PARAMETERS
    epochs = 60
    max_epochs = 100
    _SECONDS_TO_DIVERGE = 300
    """About one epoch. The epoch in which a run diverged has no record."""

    def _runs(self) -> Iterator[tuple[Point, Training]]:
        for run in _opda_runs("alexnet"):
            curve = [1 - epoch["top_1"] for epoch in run["learning_curve"]]
            seconds = run["learning_curve"][-1]["time"] if curve else 0
            if run["nan_train_loss"]:
                curve.append(math.nan)
                seconds += self._SECONDS_TO_DIVERGE
            yield run | {"warmup_share": run["lr_peak_epoch"] / run["epochs"]}, Training(curve, seconds)


class DeBERTa(Table):
    """The error on MultiNLI's matched set. An "epoch" is one evaluation, about every 1,000 steps, so lengths differ."""

    parameters = _DEBERTA_PARAMETERS
    epochs = 27
    max_epochs = 102

    def _runs(self) -> Iterator[tuple[Point, Training]]:
        for run in _opda_runs("deberta-base"):
            curve = [1 - accuracy for _, accuracy in run["learning_curves"]["matched"]]
            steps_an_epoch = run["total_model_steps"] / run["num_train_epochs"]
            yield run | {"warmup_share": run["warmup_steps"] / steps_an_epoch}, Training(curve, len(curve))


PROBLEMS = [
    *(TaskSet(task, position) for position, task in enumerate(_TASKSET_TASKS)),
    AlexNet("opda", "AlexNet", 0),
    DeBERTa("opda", "DeBERTa", 1),
]
