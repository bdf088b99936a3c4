"""How much the database holds, from the counts in the studies' own rows."""

from typing import NamedTuple

import sqlalchemy as sa

from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import StudyState, TrialState
from tunery_server.store.tables import studies

_IS_UNDRIVEN = studies.c.needs_driver & studies.c.driver.is_(None)
_BY_STATE = (
    sa.select(
        studies.c.state,
        sa.func.count().label("studies"),
        sa.func.count(sa.case((_IS_UNDRIVEN, 1))).label("undriven"),
        *(sa.func.sum(studies.c[state.value]).label(state.value) for state in TrialState),
    )
    .where(studies.c.name.is_not(None))
    .group_by(studies.c.state)
)
_SIZE = {
    "sqlite": sa.text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"),
    "postgresql": sa.text("SELECT pg_database_size(current_database())"),
}


class Counts(NamedTuple):
    studies: dict[str, int]
    trials: dict[str, int]
    undriven: int
    """Studies that need a driver and have none."""
    size: int


def read(tx: Transaction) -> Counts:
    rows = tx.execute(_BY_STATE).mappings().all()
    return Counts(
        studies={state.value: 0 for state in StudyState} | {row["state"]: row["studies"] for row in rows},
        trials={state.value: sum(row[state.value] for row in rows) for state in TrialState},
        undriven=sum(row["undriven"] for row in rows),
        size=tx.execute(_SIZE[tx.dialect.name]).scalar_one(),
    )
