"""What a study's results show, and how surely. Pure. Most of these modules load SciPy."""
