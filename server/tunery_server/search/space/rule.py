"""What a space needs of a `require` rule."""

from collections.abc import Mapping, Sequence, Set
from typing import Any, Protocol, runtime_checkable


class Rule(Protocol):
    source: str
    cost: int

    @property
    def parameters(self) -> Set[str]: ...

    def __call__(self, point: Mapping[str, Any]) -> bool: ...


class LinearComparison(Protocol):
    """The sum of each parameter times its coefficient is `<`, `<=` or `==` the bound."""

    @property
    def coefficients(self) -> Mapping[str, float]: ...
    @property
    def operator(self) -> str: ...
    @property
    def bound(self) -> float: ...
    @property
    def if_inactive(self) -> Mapping[str, float]:
        """What a parameter adds to the sum while it is inactive."""

    @property
    def needs(self) -> Set[str]:
        """The comparison holds while one of these is inactive."""


@runtime_checkable
class AnalysedRule(Protocol):
    """A rule that knows which parts of it are linear."""

    @property
    def comparisons(self) -> Sequence[LinearComparison]:
        """Every point that keeps the rule keeps these."""

    @property
    def is_linear(self) -> bool:
        """Whether it says no more than its comparisons."""
