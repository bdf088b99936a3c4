import pytest

from tunery_server.execution.scheduling.placement import PlacementRequest, WorkerSnapshot
from tunery_server.execution.scheduling.rescheduler import Move, UnstartedRun, decide, why_move, workers_to_count
from tunery_server.store.records import Cancel, RunState, Stage
from tunery_server.store.runs import Claim
from tunery_server.studies.run_state_machine import RunStatus

PLACED = RunStatus(RunState.STORED, open=True, attempted=False, has_slot=True, stage=Stage.TRAINING, cancel=Cancel.NO)
SUBMITTING = PLACED._replace(attempted=True)
SUBMITTED = SUBMITTING._replace(state=RunState.SUBMITTED)


@pytest.mark.parametrize(
    ("status", "seen", "expected"),
    [
        (PLACED, {}, ""),
        (PLACED, {"away": "no route"}, "no route"),
        (SUBMITTING, {"away": "no route"}, ""),
        (SUBMITTING, {"trouble": "down"}, "down"),
        (SUBMITTED, {"trouble": "down", "waited": 30}, ""),
        (SUBMITTED, {"waited": 31}, "a job did not start in 30s"),
        (SUBMITTING._replace(stage=Stage.EVALUATION_JOB), {"trouble": "down", "waited": 31}, ""),
        (PLACED._replace(stage=Stage.EVALUATION_JOB), {"away": "no route"}, "no route"),
    ],
)
def test_why_a_run_would_move(status, seen, expected):
    assert why_move(status, **{"away": "", "trouble": "", "waited": 0, "queue_timeout": 30, **seen}) == expected


def unstarted(status, *others, **fields):
    workers = {name: WorkerSnapshot(name=name, slots=1) for name in ("own", *others)}
    elsewhere = PlacementRequest(names=tuple(workers), workers=workers, excluded={"own", "queueing"})
    return UnstartedRun(status=status, elsewhere=elsewhere, **fields)


CASES = {
    "a run with no job is withdrawn, room or not": (unstarted(PLACED, "full"), Move.WITHDRAW, set()),
    "not from its only worker": (unstarted(PLACED), Move.STAY, set()),
    "unless its machine is away": (unstarted(PLACED, is_machine_away=True), Move.WITHDRAW, set()),
    "or it is cancelled anyway": (unstarted(PLACED._replace(cancel=Cancel.STOP)), Move.WITHDRAW, set()),
    "a job is cancelled where another worker has room": (unstarted(SUBMITTED, "free"), Move.CANCEL, {"free"}),
    "so is one that may exist": (unstarted(SUBMITTING, "free"), Move.CANCEL, {"free"}),
    "not where the other is full": (unstarted(SUBMITTED, "full"), Move.STAY, {"full"}),
    "nor for another queue": (unstarted(SUBMITTED, "queueing"), Move.STAY, set()),
    "nor twice": (unstarted(SUBMITTED._replace(cancel=Cancel.MOVE), "free"), Move.STAY, set()),
    "nor in a paused study": (unstarted(SUBMITTED, "free", is_study_active=False), Move.STAY, set()),
    "nor away from a checkpoint": (unstarted(SUBMITTED, "free", may_resume=True), Move.STAY, set()),
    "a trial goes round its workers twice": (unstarted(SUBMITTED, "free", number=4), Move.CANCEL, {"free"}),
    "and no more": (unstarted(SUBMITTED, "free", number=5), Move.STAY, set()),
}


@pytest.mark.parametrize(("run", "move", "counted"), CASES.values(), ids=CASES)
def test_how_a_run_moves_and_whose_slots_are_counted_for_it(run, move, counted):
    assert workers_to_count(run) == counted
    assert decide(run, {name: [Claim("", [])] if name == "full" else [] for name in counted}).move is move
