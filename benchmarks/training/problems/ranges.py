"""Numeric ranges, and their map to the unit cube."""

from typing import Any

import numpy as np

from benchmarks.training.problems.problem import Parameters, Point


def linear(low: float, high: float, kind: str = "float") -> dict[str, Any]:
    return {"type": kind, "min": low, "max": high}


def log(low: float, high: float, kind: str = "float") -> dict[str, Any]:
    return {**linear(low, high, kind), "scale": "log"}


class UnitCube:
    """Its arrays have one column a parameter, in the order of `parameters`."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self._is_log = np.array([each.get("scale") == "log" for each in parameters.values()])
        self._is_int = np.array([each["type"] == "int" for each in parameters.values()])
        self._min = np.array([each["min"] for each in parameters.values()], float)
        self._max = np.array([each["max"] for each in parameters.values()], float)
        self._origin = self._warped(self._min)
        self._width = self._warped(self._max) - self._origin

    def _warped(self, values: np.ndarray) -> np.ndarray:
        return np.log(values, out=values.astype(float), where=self._is_log)

    def encode(self, values: np.ndarray) -> np.ndarray:
        return (self._warped(values) - self._origin) / self._width

    def decode(self, units: np.ndarray) -> np.ndarray:
        warped = self._origin + units * self._width
        values = np.exp(warped, out=warped.copy(), where=self._is_log)
        return np.where(self._is_int, values.round(), values).clip(self._min, self._max)

    def values(self, point: Point) -> np.ndarray:
        return np.array([point[name] for name in self._parameters], float)

    def point(self, values: np.ndarray) -> Point:
        columns = zip(self._parameters, values.clip(self._min, self._max), self._is_int, strict=True)
        return {name: int(value) if is_int else float(value) for name, value, is_int in columns}
