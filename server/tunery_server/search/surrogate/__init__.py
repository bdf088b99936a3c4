"""Gaussian processes over a search space, and the choice of a point from them. These modules load NumPy and SciPy."""
