"""Trials as rows."""

from collections.abc import Sequence

from tunery import StudyStatus, Trial
from tunery.analysis.cost import cost_text, counts_cost
from tunery.analysis.csv_export import Columns, Row, columns_of, main_keys, trial_columns, trial_row
from tunery.analysis.estimates import is_noisy, with_error
from tunery_cli.output.tables import print_rows


def print_trials(form: str, status: StudyStatus, trials: Sequence[Trial]) -> None:
    rows = [trial_row(trial._proto) for trial in trials]
    if form == "table":
        rows = [{**row, **_for_reading(status, trial)} for row, trial in zip(rows, trials, strict=True)]
    print_rows(form, rows, _table_columns(status, trials), trial_columns(status.spec, rows))


def _for_reading(status: StudyStatus, trial: Trial) -> Row:
    return {
        "estimate": {metric: with_error(estimate) for metric, estimate in trial.estimate.items()},
        "runs": max((estimate.count for estimate in trial.estimate.values()), default=None),
        "cost": cost_text(trial.cost, status.spec.budget),
    }


def _table_columns(status: StudyStatus, trials: Sequence[Trial]) -> Columns:
    objectives = status.objectives
    main = [(keys[1], keys) for keys in main_keys(status.spec)]
    estimates = [
        ("estimate" if len(objectives) == 1 else f"estimate.{name}", ("estimate", name)) for name in objectives
    ]
    has_repeats = any(trial.repeat_of for trial in trials)
    wanted = {
        "seed": has_repeats,
        "repeat_of": has_repeats,
        "cost": counts_cost(status.spec.budget),
        "worker": len({trial.worker for trial in trials} - {""}) > 1,
        "message": True,
        "url": any(trial.url for trial in trials),
        "note": any(trial.note for trial in trials),
    }
    return [
        *columns_of("number", "state"),
        *main[: len(objectives)],
        *([*estimates, *columns_of("runs")] if any(map(is_noisy, trials)) else []),
        *main[len(objectives) :],
        *columns_of(*(name for name, is_wanted in wanted.items() if is_wanted)),
    ]
