"""Tells how long a trial will train, where its parameters decide that, as the number of epochs or the batch size do."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from typing import Any

from tunery_server.search.forecast import Curve, Finished

_TOLERANCE = 0.05
"""Besides one report, since a program rounds its count of batches and of evaluations."""
_MOST_COUNTS = 16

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
    """The simplest first. Each needs enough trials that it is unlikely to fit by chance."""
    points = [point, *(values for values, _ in curves)]
    counts = [name for name in point if all(_is_count(values.get(name)) for values in points)][:_MOST_COUNTS]
    lengths = {curve.length for _, curve in curves}
    yield from ((name, None) for name in counts if {values[name] for values, _ in curves} == lengths)
    if len(lengths) >= 2:
        yield from ((name, None) for name in counts)
        yield from ((None, name) for name in counts)
    if len(lengths) >= 3:
        yield from permutations(counts, 2)


def _is_count(value: object) -> bool:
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
