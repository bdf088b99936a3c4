"""The CPU time that each sampler takes for a trial, as a study grows."""

import time
from collections.abc import Iterator

import optuna
from optuna.samplers import RandomSampler, TPESampler

from benchmarks.optuna_sampler import synthetic
from tunery.integrations.optuna import TunerySampler

_SIZES = (50, 300, 1000, 5000)
_TIMED = 20


def table() -> Iterator[str]:
    yield "| trials so far | Optuna, ms | tunery, ms | ratio | tunery's first in a process, ms |"
    yield "|---|---|---|---|---|"
    objective, earlier = synthetic.layers(0), optuna.create_study(sampler=RandomSampler(0))

    def milliseconds(study: optuna.Study, trials: int) -> float:
        start = time.process_time()
        study.optimize(objective, n_trials=trials)
        return 1000 * (time.process_time() - start) / trials

    for size in _SIZES:
        earlier.optimize(objective, n_trials=size - len(earlier.trials))
        studies = [optuna.create_study(sampler=kind(seed=0)) for kind in (TPESampler, TunerySampler)]
        for study in studies:
            study.add_trials(earlier.trials)
        _, first = (milliseconds(study, 1) for study in studies)
        theirs, ours = (milliseconds(study, _TIMED) for study in studies)
        yield f"| {size:,} | {theirs:.0f} | {ours:.0f} | {ours / theirs:.1f} | {first:,.0f} |"
