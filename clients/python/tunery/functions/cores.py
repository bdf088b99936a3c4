"""How many cores this process may use, and how its children share them."""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "LOKY_MAX_CPU_COUNT",
)


def usable_cores() -> int:
    """A batch job or a container, such as a notebook's on JupyterHub, often has only a few of its host's."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # With no limit, the quota is the word `max`.
        quota, period = map(int, CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def thread_limits(processes: int, environment: Mapping[str, str]) -> dict[str, str]:
    """Numerical libraries would each start a thread for every core. What the user has set stays."""
    # Most of the libraries fall back on OpenMP's variable, so a limit of their own would override the user's.
    share = environment.get("OMP_NUM_THREADS", "")
    if not share.isdecimal():
        share = str(max(1, usable_cores() // processes))
    return {name: share for name in THREAD_VARIABLES if name not in environment}
