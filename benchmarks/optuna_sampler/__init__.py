"""Compares `TunerySampler` with Optuna's default sampler, on objectives in Optuna's own style."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
