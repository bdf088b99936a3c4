"""How a caller gets trials: read, propose, commit.

1. Read the study, to see how many of the trials must be new.
2. Have the algorithm propose points for those. This may fit a model, so no transaction is open.
3. Commit: one transaction hands out the waiting trials, and stores the new ones.

If the study has changed so that the proposals no longer fit, the transaction takes nothing, and all three are repeated.
`random` and `grid` need no model, so for them the first two steps are part of the third.

In the second step, a `Proposer` feeds the stored trials to a `search.Suggester`, which asks the `Algorithm` for points
and turns down those that are taken, barred or likely to crash.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TypeVar

from tunery.v1 import spec_pb2
from tunery_server.search import AlgorithmError, Suggester, Suggestion
from tunery_server.search.failure_filter import LEAST_FAILURES
from tunery_server.search.sweep import LARGEST_PAGE, Sweep
from tunery_server.store import trials
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import Holder, StudyRecord, StudyState, TrialRecord
from tunery_server.studies import budget, leases
from tunery_server.studies.repository import CACHED_DEFINITIONS, Repository, Request
from tunery_server.studies.spec.definition import Definition
from tunery_server.studies.suggest.proposer import Proposals, Proposer
from tunery_server.studies.transaction import StudyTransaction, one_line

T = TypeVar("T")

TROUBLE = "cannot choose a trial: "


@dataclass(frozen=True)
class Ask:
    """What a client asks for."""

    study: str
    count: int
    lease: float | None
    client_id: str
    """A client that names itself gets its own unfinished trials back first."""
    algorithm: spec_pb2.Algorithm | None
    """In place of the study's own, for this call."""


@dataclass(frozen=True)
class Proposed:
    """What the second step hands to the third."""

    proposals: Proposals
    had_all_results: bool = False
    """Whether no trial was unfinished when the study was read."""


class Suggestions:
    """Hands trials to clients. Thread-safe."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._instant: set[str] = set()
        """The studies that needed no model at their last call. It only saves a read: the commit checks it."""

    def suggest(
        self, ask: Ask, request: Request | None, reply: Callable[[StudyTransaction, list[TrialRecord]], T]
    ) -> T:
        """Starts up to `ask.count` trials: the client's own unfinished ones, those in the queue, then new ones."""
        while True:
            with (
                self._proposals_for(ask, request) as proposed,
                self._repository.transaction(ask.study, request) as transaction,
            ):
                self._remember(ask.study, _is_instant(transaction.study, transaction.definition, is_own=True))
                if (given := _hand_out(transaction, proposed, ask)) is not None:
                    return reply(transaction, given)

    def _proposals_for(self, ask: Ask, request: Request | None) -> AbstractContextManager[Proposed]:
        if ask.study in self._instant and ask.algorithm is None:
            return nullcontext(Proposed(Proposals()))
        study, definition, count = _read(self._repository, ask, request)
        return propose(self._repository, study, definition, count, ask.algorithm)

    def _remember(self, study: str, is_instant: bool) -> None:
        if not is_instant:
            self._instant.discard(study)
        elif study not in self._instant:
            if len(self._instant) >= CACHED_DEFINITIONS:
                self._instant.clear()
            self._instant.add(study)


def _read(repository: Repository, ask: Ask, request: Request | None) -> tuple[StudyRecord, Definition, int]:
    """The study, and how many suggestions the call needs."""
    with repository.database.read() as tx:
        repository.replay_if_repeated(tx, request)
        study, _ = repository.find(tx, ask.study)
        repository.refuse_stranger(study, request)
        definition = repository.definition(tx, study)
        wanted = ask.count - len(_held(tx, study, ask)) - study.queued
    is_open = study.state == StudyState.ACTIVE and not study.limit_reached
    return study, definition, _within_budget(study, definition, wanted) if is_open else 0


@contextmanager
def propose(
    repository: Repository,
    study: StudyRecord,
    definition: Definition,
    count: int,
    algorithm: spec_pb2.Algorithm | None = None,
) -> Iterator[Proposed]:
    """`count` suggestions. Enter it with no transaction open, and commit them inside it.

    Raises `AlgorithmError`, once the study's message shows it.
    """
    proposer = Proposer.of(definition, algorithm)
    if not count or _is_instant(study, definition, is_own=algorithm is None):
        yield Proposed(Proposals(is_own=algorithm is None))
        return
    try:
        with proposer.propose(repository.database, study, definition, count) as proposals:
            yield Proposed(proposals, had_all_results=not study.pending + study.running)
    except AlgorithmError as error:
        message = one_line(f"{TROUBLE}{error}")
        with repository.transaction(study.id) as transaction:
            if transaction.study.state == StudyState.ACTIVE and transaction.study.revision == study.revision:
                transaction.study.message = message
        raise AlgorithmError(message) from None


def _hand_out(transaction: StudyTransaction, proposed: Proposed, ask: Ask) -> list[TrialRecord] | None:
    held = transaction.track(_held(transaction.sql, transaction.study, ask))
    # This very transaction may have let a lease lapse.
    own = [trial for trial in held if trial.holder == Holder.CLIENT and not trial.ended]
    if (others := take(transaction, proposed, ask.count - len(own))) is None:
        return None
    for trial in own:
        trial.lease, trial.lease_expiry = ask.lease, None
        transaction.renew_lease(trial)
    for trial in others:
        leases.grant(transaction, trial, ask.lease, ask.client_id)
    return own + others


def take(transaction: StudyTransaction, proposed: Proposed, count: int) -> list[TrialRecord] | None:
    """Up to `count` pending trials that nobody holds: from the queue, then new ones.

    None, with nothing changed, where new ones are needed and the proposals are too few or out of date.
    """
    study, definition, limit = transaction.study, transaction.definition, transaction.limit
    proposals, is_held = proposed.proposals, bool(limit and limit.holds_queue)
    if not count or study.state != StudyState.ACTIVE or (is_held and not study.confirming):
        return []
    queued = transaction.queued(count, only_confirming=is_held) if study.queued else []
    new = 0 if limit else _within_budget(study, definition, count - len(queued))
    if not new:
        return queued
    if _is_instant(study, definition, is_own=proposals.is_own):
        suggestions: Sequence[Suggestion] | None = _propose_at_once(transaction, new)
    else:
        suggestions = proposals.claim(study, new, transaction.taken)
    if suggestions is None:
        return None
    # Another algorithm that has no more points says nothing about the study's own.
    is_exhausted = len(suggestions) < new and proposals.is_own
    if is_exhausted and definition.races:
        # The race may want more once all results are in.
        is_exhausted = not (suggestions or study.pending + study.running)
        if is_exhausted and not proposed.had_all_results:
            return None
    study.exhausted |= is_exhausted
    return (queued + _add_trials(transaction, suggestions))[:count]


def note_exhaustion(transaction: StudyTransaction) -> None:
    """After new trials, or a new space: lets the study end with its last trial, not at the next request."""
    study, definition = transaction.study, transaction.definition
    space = definition.space
    if definition.races:
        return
    if space.size is not None and (study.total >= space.size or (space.rules and space.size <= LARGEST_PAGE)):
        sweep = Sweep(space, definition.algorithm.sweep_point, study.sweep)
        study.exhausted |= next(sweep.untried(transaction.taken), None) is None and sweep.has_seen_all
        study.sweep = sweep.position


def _propose_at_once(transaction: StudyTransaction, count: int) -> list[Suggestion]:
    study = transaction.study
    suggester = Suggester(Proposer.of(transaction.definition).algorithm, study.sweep)
    suggestions = list(suggester.suggest(study.total + 1, count, transaction.taken))
    study.sweep = suggester.sweep.position
    return suggestions


def _add_trials(transaction: StudyTransaction, suggestions: Iterable[Suggestion]) -> list[TrialRecord]:
    """Returns them with the repeats that each new point gets."""
    if transaction.study.message.startswith(TROUBLE):
        transaction.study.message = ""
    before = transaction.study.total
    for suggestion in suggestions:
        if suggestion.repeat_of is None:
            trial = transaction.add_trial(suggestion.point, one_line(suggestion.origin))
        else:
            [trial] = transaction.add_repeats(
                [transaction.trial(suggestion.repeat_of)], origin=one_line(suggestion.origin)
            )
        trial.notes, trial.parent = dict(suggestion.notes), suggestion.parent
    note_exhaustion(transaction)
    return list(map(transaction.trial, range(before + 1, transaction.study.total + 1)))


def _held(tx: Transaction, study: StudyRecord, ask: Ask) -> list[TrialRecord]:
    return trials.held_by(tx, study.id, ask.client_id, ask.count) if ask.client_id and study.running else []


def _within_budget(study: StudyRecord, definition: Definition, count: int) -> int:
    """How many suggestions it takes for `count` new trials, as far as the budget goes."""
    wanted, room = max(0, math.ceil(count / definition.repeats)), budget.room(study, definition)
    return wanted if room is None else min(wanted, room)


def _is_instant(study: StudyRecord, definition: Definition, *, is_own: bool) -> bool:
    """Whether a point takes so little time that the transaction can make it. Rules, failures and races take more."""
    has_failures = study.failed + study.infeasible >= LEAST_FAILURES
    takes_longer = bool(definition.space.rules) or has_failures or definition.races
    return is_own and definition.algorithm.instant and not takes_longer
