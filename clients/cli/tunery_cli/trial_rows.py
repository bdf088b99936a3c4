"""Trials as rows."""

from collections.abc import Sequence

from tunery import StudyStatus, Trial
from tunery_cli.tables import Columns, columns_of, print_rows

_FIELDS = (
    "number",
    "state",
    "message",
    "parameters",
    "metrics",
    "worker",
    "step",
    "revision",
    "outputs",
    "client_id",
    "url",
    "origin",
    "parent",
    "violation",
)
_TIMES = ("create_time", "start_time", "end_time")


def print_trials(form: str, status: StudyStatus, trials: Sequence[Trial]) -> None:
    rows = [{**{name: getattr(t, name) for name in (*_FIELDS, *_TIMES)}, "run": t.run_number} for t in trials]
    parameters = sorted(status.spec.parameters)
    others = sorted({name for trial in trials for name in trial.metrics} - {*status.objectives})
    nested = [*(("metrics", name) for name in status.objectives), *(("parameters", name) for name in parameters)]
    table: Columns = [*columns_of("number", "state"), *((keys[1], keys) for keys in nested), *columns_of("message")]
    if len({trial.worker for trial in trials} - {""}) > 1:
        table = [*table[:-1], *columns_of("worker", "message")]
    if any(trial.url for trial in trials):
        table = [*table, *columns_of("url")]
    whole: Columns = [
        *columns_of("number", "state"),
        *((".".join(keys), keys) for keys in [*nested, *(("metrics", name) for name in others)]),
        *columns_of("step", "worker", "outputs", "url", "origin", "parent", "violation", *_TIMES, "message"),
    ]
    print_rows(form, rows, table, whole)
