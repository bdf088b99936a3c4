"""What a study starts from: its `initial` points, and the results of the studies in its `warm_start`."""

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from tunery.errors import InvalidArgumentError, field_path, hint
from tunery.v1.spec_pb2 import StudySpec
from tunery.values import canonical
from tunery_server.search import Observation, Point, point_key
from tunery_server.search.history import column_means
from tunery_server.search.transfer import carried_over, varied
from tunery_server.store import studies, trials
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import StudyRecord
from tunery_server.studies import budget
from tunery_server.studies.results import ranking
from tunery_server.studies.results.curves import Objective
from tunery_server.studies.spec.definition import Definition
from tunery_server.studies.spec.validation import read_objectives
from tunery_server.studies.transaction import StudyTransaction

TRIED_AGAIN = 3
"""How many of an earlier study's best points are tried first."""
_BEST = 50
_LATEST = 100


def prepare(transaction: StudyTransaction, old: Definition | None = None) -> None:
    """After the study is made or changed. It does nothing twice."""
    study, definition = transaction.study, transaction.definition
    queued = []
    if old:
        # What an entry leaves out is drawn anew in a new space, so its point cannot tell whether it was queued.
        taken = trials.taken_points(transaction.sql, study.id, list(map(point_key, old.initial)))
        had_room = not 0 < old.spec.budget.max_trials <= study.spent
        pairs = zip(old.spec.initial, old.initial, strict=True)
        queued = [entry for entry, point in pairs if had_room or point_key(point) in taken]
    for entry, point in zip(definition.spec.initial, definition.initial, strict=True):
        if entry not in queued:
            _queue(transaction, point, "initial")
    copied = copies(transaction.sql, study, definition)
    for index, name in enumerate(definition.spec.warm_start):
        if name not in copied:
            try:
                source = _source(transaction, name)
                copied[name] = _copy(transaction.sql, source, definition.objectives)
            except InvalidArgumentError as error:
                raise InvalidArgumentError(error.problem, field_path("warm_start", index)) from None
            studies.set_earlier(transaction.sql, study.id, source, copied[name])
            best = list(_moved(copied[name], definition))
            for trial in islice(varied(definition.space, best[: len(best) // 2 + 1]), TRIED_AGAIN):
                _queue(transaction, trial.point, f"warm start: trial {trial.number} of `{name}`")


def renew_copies(transaction: StudyTransaction) -> None:
    """After a correction to this study, renews the copies that others hold of its results."""
    tx = transaction.sql
    transaction.save()
    for holder in studies.started_from(tx, transaction.study):
        copied = []
        with suppress(InvalidArgumentError):
            copied = _copy(tx, transaction.study, read_objectives(_spec(tx, holder)))
        studies.set_earlier(tx, holder.id, transaction.study, copied)


def copies(tx: Transaction, study: StudyRecord, definition: Definition) -> dict[str, Any]:
    return studies.earlier(tx, study.id) if definition.spec.warm_start else {}


def earlier(copied: Mapping[str, Any], definition: Definition) -> list[list[Observation]]:
    return [list(_moved(copied[name], definition)) for name in definition.spec.warm_start]


def _queue(transaction: StudyTransaction, point: Point, origin: str) -> None:
    if transaction.is_free(point) and budget.room(transaction.study, transaction.definition) != 0:
        transaction.add_trial(point, origin)


def _spec(tx: Transaction, study: StudyRecord) -> StudySpec:
    return StudySpec.FromString(studies.spec(tx, study.id, study.revision) or b"")


def _source(transaction: StudyTransaction, name: str) -> StudyRecord:
    tx, definition = transaction.sql, transaction.definition
    if (found := studies.find(tx, name)) is None or found[0].id == transaction.study.id:
        # A study of a StudyJob is `namespace/name`, and its author may not learn the names of others.
        folder = definition.spec.name.rpartition("/")[0]
        known = [each for each in studies.names(tx, 200) if each.rpartition("/")[0] == folder]
        raise InvalidArgumentError(f"there is no other study `{name}`; {hint(name, {*known} - {definition.spec.name})}")
    spec = _spec(tx, found[0])
    if not spec.parameters.keys() & definition.spec.parameters.keys():
        raise InvalidArgumentError(
            f"`{name}` has no parameter of this study's; it has {', '.join(sorted(spec.parameters)[:8])}"
        )
    return found[0]


def _copy(tx: Transaction, source: StudyRecord, wanted: Sequence[Objective]) -> list[dict[str, Any]]:
    """The best first. Only what does not depend on the taker's space, which may change."""
    name, objectives = source.name, wanted
    kept = {
        t.number: t
        for t in (*trials.best(tx, source.id, _BEST), *trials.page(tx, source.id, after=source.total - _LATEST))
    }
    if not any(ranking.result_of(trial, objectives) for trial in kept.values()):
        # Its trials lack this study's metrics, so its own objectives stand in.
        objectives = read_objectives(_spec(tx, source))
        if len(objectives) != len(wanted):
            raise InvalidArgumentError(f"no trial of `{name}` has a result on this study's objectives")
    finite = [trial for trial in kept.values() if not ranking.not_finite(trial.metrics, objectives)]
    entries = sorted(
        (bool(trial.violation), each) for trial in finite if (each := ranking.result_of(trial, objectives))
    )
    if not entries:
        raise InvalidArgumentError(f"`{name}` has no result yet; run it first")
    points: dict[int, list[tuple[bool, ranking.Result]]] = {}
    for violates, result in entries:
        points.setdefault(kept[result.number].first_trial, []).append((violates, result))
    means = sorted(map(_mean_result, points.values()))
    return [{"number": e.number, "point": kept[e.number].parameters, "losses": e.losses} for _, e in means]


def _mean_result(runs: Sequence[tuple[bool, ranking.Result]]) -> tuple[bool, ranking.Result]:
    """Of one point's trials, the best first: whether any breaks a constraint, and the mean of those that count."""
    counted = [result for _, result in runs if result.provisional == runs[0][1].provisional]
    losses = list(column_means(result.losses for result in counted))
    number = min(result.number for result in counted)
    return any(violates for violates, _ in runs), ranking.Result(counted[0].provisional, losses, number)


def _moved(copied: list[dict[str, Any]], definition: Definition) -> Iterator[Observation]:
    for each in copied:
        if len(each["losses"]) == len(definition.objectives):
            point = carried_over(definition.space, each["point"], random.Random(canonical(each)))
            yield Observation(each["number"], point, tuple(each["losses"]), False)
