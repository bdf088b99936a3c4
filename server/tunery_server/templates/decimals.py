"""Numbers whose arithmetic is that of the decimals which they are written as: 0.1 + 0.2 is 0.3."""

import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any


class _Float(float):
    pass


class _Int(int):
    pass


def exact(value: Any) -> Any:
    """Any other value comes back as it is."""
    return _Float(value) if type(value) is float else _Int(value) if type(value) is int else value


def _method(operation: Callable[[Any, Any], Any], *, reflected: bool) -> Callable[[Any, Any], Any]:
    def method(own: Any, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        pair = (other, own) if reflected else (own, other)
        if all(isinstance(each, int) for each in pair):
            return exact(operation(*map(int, pair)))
        return _Float(operation(*(Fraction(each if isinstance(each, int) else repr(each)) for each in pair)))

    return method


for _kind in _Float, _Int:
    for _name in "add", "sub", "mul", "truediv", "floordiv", "mod":
        setattr(_kind, f"__{_name}__", _method(getattr(operator, _name), reflected=False))
        setattr(_kind, f"__r{_name}__", _method(getattr(operator, _name), reflected=True))
