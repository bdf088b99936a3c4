"""Run it from the checkout as `python -m benchmarks.optuna_sampler`. It prints a table of docs/guides/optuna.md."""

import argparse

import optuna

from benchmarks.optuna_sampler import regret, speed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--objectives", nargs="+", choices=list(regret.OBJECTIVES), default=list(regret.OBJECTIVES))
parser.add_argument("--seeds", type=int, default=20)
parser.add_argument("--speed", action="store_true", help="measure the time for a trial, in place of the regret")
options = parser.parse_args()

optuna.logging.set_verbosity(optuna.logging.WARNING)
for line in speed.table() if options.speed else regret.table(options.objectives, options.seeds):
    print(line, flush=True)
