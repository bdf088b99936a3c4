"""Models of a search space: Gaussian processes, a Sobol design and CMA-ES. These modules load NumPy and SciPy."""
