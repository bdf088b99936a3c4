"""Keeps trials from drawing the same random numbers, as they would from copies of one generator."""

import hashlib
import random
import sys
from collections.abc import Sequence
from typing import Any

from tunery.functions.call import Function

_DEFAULTS = (("random", "_inst"), ("numpy.random.mtrand", "_rand"), ("torch", "default_generator"))
"""The generators behind such as `from random import uniform` and SciPy's distributions."""


def name_of_default(value: object) -> tuple[str, str] | None:
    """Its module and its name there, if it is a library's own generator. Each process has those already."""
    for module, name in _DEFAULTS:
        if value is getattr(sys.modules.get(module), name, None):
            return module, name
    return None


def is_generator(value: object) -> bool:
    return isinstance(value, (random.Random, *_numpy_classes(), *_loaded_classes("torch", "Generator")))


class Reseeded:
    """A function, whose captured generators start each trial from their first state and the trial's number.

    So a trial's numbers do not depend on which process has it, or on what that process ran before.
    """

    def __init__(self, function: Function, generators: Sequence[Any]) -> None:
        self._function = function
        self._generators = [(each, _draw(each)) for each in generators]

    def __call__(self, trial: Any) -> Any:
        for generator, origin in self._generators:
            digest = hashlib.sha256(f"{origin} {trial.number}".encode()).digest()
            _seed(generator, int.from_bytes(digest[:4]))
        return self._function(trial)


def _draw(generator: Any) -> str:
    is_python_or_numpy = isinstance(generator, (random.Random, *_numpy_classes()))
    return str(generator.random() if is_python_or_numpy else generator.get_state().tolist())


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, random.Random):
        generator.seed(seed)
    elif isinstance(generator, _numpy_classes()):
        # `RandomState.seed` takes only one kind of bit generator, and `Generator` has no such method.
        bits = generator._bit_generator
        bits.state = type(bits)(seed).state
    else:
        generator.manual_seed(seed)


def _numpy_classes() -> tuple[type[Any], ...]:
    return _loaded_classes("numpy.random", "Generator", "RandomState")


def _loaded_classes(module: str, *names: str) -> tuple[type, ...]:
    """Whoever holds an instance has imported the module, so there is no need to do so here."""
    found = (getattr(sys.modules.get(module), name, None) for name in names)
    return tuple(each for each in found if isinstance(each, type))
