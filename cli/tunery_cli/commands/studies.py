"""`tunery studies`."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from tunery.errors import NotFoundError
from tunery_cli.options import Connect, format_option, with_manager

if TYPE_CHECKING:
    from tunery import Study


@click.command()
@format_option()
@with_manager
def studies(connect: Connect, form: str) -> None:
    """List the studies."""
    from tunery.analysis.csv_export import columns_of
    from tunery_cli.output.tables import print_rows

    rows = []
    for study in connect().list_studies():
        # A study may be deleted while the list is being read.
        with suppress(NotFoundError):
            rows.append(_row(study, for_reading=form == "table"))
    counts = [(name, ("counts", name)) for name in ("running", "failed")]
    first = [*columns_of("name", "state", "trials"), *counts, *columns_of("best")]
    last = columns_of("owner", "update_time", "message")
    cost = columns_of("cost")
    table = [*first, *(cost if any(row["cost"] for row in rows) else []), *last]
    print_rows(form, rows, table, [*first, *last, *cost])


def _row(study: "Study", *, for_reading: bool) -> dict[str, Any]:
    from tunery.analysis.cost import spent_text
    from tunery.analysis.estimates import expected, with_error

    status, metric = study.last_status, study.last_status.objectives[0]
    best = study.get_trial(status.best_trial) if status.best_trial else None
    estimates = best.estimate if best else {}
    row = {name: value for name, value in vars(status).items() if name != "spec"}
    row |= {"objectives": status.objectives, "trials": status.counts["total"]}
    row["best"] = expected(best, metric) if best else None
    row["estimate"] = {name: vars(estimate) for name, estimate in estimates.items()}
    if for_reading:
        row["cost"] = spent_text(status)
        if metric in estimates:
            row["best"] = with_error(estimates[metric])
    return row
