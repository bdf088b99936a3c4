"""Surrogate models: Gaussian processes for regression and for classification. All but `blas` load NumPy and SciPy."""
