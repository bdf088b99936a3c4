"""Shortens the start of a process that loads large libraries."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Modules stay for good, so the garbage collector leaves them alone. It would take a fifth of their load time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
