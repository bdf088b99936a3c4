"""Tells how long a trial will train, where its parameters decide that, as the number of epochs or the batch size do."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from tunery_server.search.forecast import Curve, Finished

_TOLERANCE = 0.05
"""Besides one report, since a program rounds its count of batches and of evaluations."""
# Among a few trials, some unrelated parameter often fits the lengths by chance. So its name must fit too.
_DURATION = re.compile("epoch|step|iter|round|estimator|tree|episode|update", re.IGNORECASE)
_BATCH_SIZE = re.compile("batch|bs|accum", re.IGNORECASE)
_PART_OF_SCHEDULE = re.compile("warm|decay|patience|step.?size|freeze|frozen", re.IGNORECASE)

Values = Mapping[str, Any]
_Formula = tuple[str | None, str | None]
"""The length is in proportion to the first parameter, divided by the second."""


def aligned(point: Values, peers: Sequence[tuple[Values, Finished]]) -> list[Finished]:
    """The peers, with their curves stretched to the length of this point's training, where that can be told.

    A schedule runs by the share of the training that is done, so trials of different lengths compare only by that.
    """
    curves = [(values, peer.curve) for values, peer in peers if len(peer.curve.steps) > 1]
    formula = next((each for each in _formulas(point, curves) if _explains(each, curves)), None)
    if formula is None:
        return [peer for _, peer in peers]
    return [
        peer._replace(curve=peer.curve.stretched(_size(formula, point) / _size(formula, values)))
        if len(peer.curve.steps) > 1
        else peer
        for values, peer in peers
    ]


def _formulas(point: Values, curves: Sequence[tuple[Values, Curve]]) -> Iterator[_Formula]:
    """The simplest first. Unless a parameter is the very length, it takes lengths that differ to show a formula."""
    points = [point, *(values for values, _ in curves)]
    names = [name for name in point if all(_is_positive_int(values.get(name)) for values in points)]
    durations = [name for name in names if _DURATION.search(name) and not _PART_OF_SCHEDULE.search(name)]
    batch_sizes = [name for name in names if _BATCH_SIZE.search(name)]
    lengths = {curve.length for _, curve in curves}
    yield from ((name, None) for name in durations if {values[name] for values, _ in curves} == lengths)
    if len(lengths) >= 2:
        yield from ((name, None) for name in durations)
        yield from ((None, name) for name in batch_sizes)
        yield from product(durations, batch_sizes)


def _is_positive_int(value: object) -> bool:
    return type(value) is int and value > 0


def _size(formula: _Formula, values: Values) -> float:
    numerator, denominator = (1 if name is None else values[name] for name in formula)
    return float(numerator / denominator)


def _explains(formula: _Formula, curves: Sequence[tuple[Values, Curve]]) -> bool:
    """Whether one factor turns each point's size into its length."""
    lowest, highest = 0.0, float("inf")
    for values, curve in curves:
        slack, size = curve.length * (_TOLERANCE + 1 / len(curve.steps)), _size(formula, values)
        lowest, highest = max(lowest, (curve.length - slack) / size), min(highest, (curve.length + slack) / size)
    return bool(curves) and lowest <= highest
