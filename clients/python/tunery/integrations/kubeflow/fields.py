"""A value in an OptimizationJob that knows its place."""

from collections.abc import Collection
from typing import Self

from tunery.integrations.fields import Field


class StrictField(Field):
    """Like kubectl, it refuses an unknown key. The API is young, and what it gains may well change the search."""

    tool = "Kubeflow"

    def unknown(self, known: Collection[str]) -> None:
        keys = f"the keys here are {', '.join(known)}" if known else "no key belongs here"
        raise self.error(f"this cannot be carried over; {keys}")

    def one_of(self, known: str) -> tuple[str, Self]:
        """The one entry that a union has. Its key may have no value, as in `random:`."""
        given = {key.casefold() for key in self.only(known).mapping()}
        if len(chosen := [key for key in known.split() if key.casefold() in given]) != 1:
            raise self.error(f"give exactly one of {', '.join(known.split())}")
        return chosen[0], self[chosen[0]]
