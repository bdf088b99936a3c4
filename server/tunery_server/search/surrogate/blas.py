"""Keeps BLAS to one thread while a model is fitted or asked.

On matrices this small, more threads only spin, and take cores from the trials. The limit is the whole process's, and
the search also runs inside users' programs, so it is lifted when the last thread is done with its model.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Any number of threads may be inside at once."""
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(_libraries().limit(limits=1))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()


@cache
def _libraries() -> Any:
    # SciPy is slow to load. It has a BLAS of its own, which can be found only once it is loaded.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
