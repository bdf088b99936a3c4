"""Compares tuners on recorded training runs. Each has one thread, and no library sends telemetry."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
os.environ.update(DO_NOT_TRACK="1", HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_OFFLINE="1", ORT_DISABLE_TELEMETRY="1")
