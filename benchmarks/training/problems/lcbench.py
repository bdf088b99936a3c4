"""YAHPO Gym's surrogate (Pfisterer et al.) of LCBench (Zimmer et al.): MLPs on tabular data. It has no seed noise."""

import json
from functools import cache, cached_property
from typing import Any

import numpy as np

from benchmarks.training.problems.data import cached_arrays, data_file
from benchmarks.training.problems.problem import Point, Problem, Training
from benchmarks.training.problems.ranges import UnitCube, linear, log

_TASKS = ("7593", "167152", "167168", "167200", "168329", "168330", "168331", "189909")
_EPOCHS = 52
_REFERENCE_POINTS = 20_000
# In the order of the surrogate's inputs.
_PARAMETERS = {
    "batch_size": log(16, 512, "int"),
    "learning_rate": log(1e-4, 0.1),
    "momentum": linear(0.1, 0.99),
    "weight_decay": linear(1e-5, 0.1),
    "num_layers": linear(1, 5, "int"),
    "max_units": log(64, 1024, "int"),
    "max_dropout": linear(0.0, 1.0),
}
_CUBE = UnitCube(_PARAMETERS)


@cache
def _surrogate() -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(data_file("lcbench", "model.onnx"), options, ["CPUExecutionProvider"])


class LCBench(Problem):
    parameters = _PARAMETERS
    epochs = max_epochs = _EPOCHS

    def __init__(self, task: str, position: int) -> None:
        super().__init__("LCBench", task, position)
        self._task = task

    def train(self, point: Point, seed: int) -> Training:
        losses, seconds = self._predict(np.tile(_CUBE.values(point), (_EPOCHS, 1)), np.arange(1, _EPOCHS + 1))
        return Training(losses.tolist(), float(seconds[-1]))

    def true_loss(self, point: Point) -> float:
        return self.train(point, 0).curve[-1]

    @cached_property
    def best_loss(self) -> float:
        return float(self._sample["best_loss"])

    def _reference(self) -> tuple[np.ndarray, np.ndarray]:
        return self._sample["losses"], self._sample["seconds"]

    def _reference_point(self, row: int) -> Point:
        return _CUBE.point(self._sample["values"][row])

    @cached_property
    def _code(self) -> int:
        return json.loads(data_file("lcbench", "encoding.json").read_text())["OpenML_task_id"][self._task]

    def _predict(self, values: np.ndarray, epochs: np.ndarray | int = _EPOCHS) -> tuple[np.ndarray, np.ndarray]:
        """Each row's validation error rate, and its seconds so far."""
        inputs = {
            "x_cat": np.full((len(values), 1), self._code, np.int32),
            "x_cont": np.column_stack([np.broadcast_to(epochs, len(values)), values]).astype(np.float32),
        }
        outputs = _surrogate().run(None, inputs)[0].astype(float)
        return 1 - outputs[:, 1] / 100, outputs[:, 0]

    @cached_property
    def _sample(self) -> dict[str, np.ndarray]:
        return cached_arrays(self.name, self._draw_sample)

    def _draw_sample(self) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(0)
        units = rng.random((_REFERENCE_POINTS, len(_PARAMETERS)))
        values = _CUBE.decode(units)
        losses, seconds = self._predict(values)
        best_loss = self._local_search(units[np.argsort(losses)[:100]], rng)
        return {"values": values, "losses": losses, "seconds": seconds, "best_loss": np.array(best_loss)}

    def _local_search(self, units: np.ndarray, rng: np.random.Generator) -> float:
        """The least loss near these starts. A tuner can beat the best of a random sample."""
        losses = self._predict(_CUBE.decode(units))[0]
        for step in np.geomspace(0.3, 0.003, 300):
            moves = rng.normal(0, step, units.shape) * (rng.random(units.shape) < 0.4)
            moved = (units + moves).clip(0, 1)
            moved_losses = self._predict(_CUBE.decode(moved))[0]
            units = np.where((moved_losses < losses)[:, None], moved, units)
            losses = np.minimum(losses, moved_losses)
        return float(losses.min())


PROBLEMS = [LCBench(task, position) for position, task in enumerate(_TASKS)]
