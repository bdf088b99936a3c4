"""Where the published data is read, and where arrays derived from it are cached."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tunery-benchmarks" / "training-2"


def data_file(*parts: str) -> Path:
    beside_the_repository = Path(__file__).resolve().parents[4] / "shared" / "tuning"
    path = Path(os.environ.get("TUNERY_BENCHMARK_DATA") or beside_the_repository, *parts)
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing; set TUNERY_BENCHMARK_DATA to the folder that holds {parts[0]}/")
    return path


def cached_arrays(name: str, derive: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    path = _CACHE / f"{name.replace(' ', '-')}.npz"
    if not path.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        # Several processes may derive the same arrays at once.
        partial = path.with_suffix(f".{os.getpid()}.npz")
        np.savez(partial, **derive())
        partial.replace(path)
    with np.load(path) as arrays:
        return dict(arrays)
