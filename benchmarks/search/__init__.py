"""Compares search algorithms. Each has one core, so that processes share the machine and CPU times are plain."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
