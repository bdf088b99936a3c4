"""How often the claims of `tunery summary` are right, on problems whose answers are known.

python -m benchmarks.summary [--studies N] [--first-seed N] [--jobs N] [FAMILY...]
"""
