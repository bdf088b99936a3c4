"""Tells from a model whether results that were never repeated are noisy."""

from collections.abc import Sequence

from tunery_server.search.estimates import Estimate
from tunery_server.search.history import Observation
from tunery_server.search.space.space import Space


def predict(space: Space, results: Sequence[Observation], number: int) -> list[Estimate | None]:
    """For each objective, the loss to expect of trial `number` on a new seed; None where the model sees no noise."""
    return [None for _ in results[0].losses or ()]
