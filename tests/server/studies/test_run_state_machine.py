import dataclasses
import typing

import pytest

from tunery_server.store.records import Cancel, OpenRun, RunRecord, RunState, Stage
from tunery_server.studies import run_state_machine
from tunery_server.studies.run_state_machine import (
    Action,
    CancelAsked,
    EndReason,
    EvaluationQueued,
    Event,
    JobEnded,
    JobRemoved,
    JobReport,
    JobSeen,
    JobUndelivered,
    Outcome,
    OutputsLost,
    Phase,
    Plan,
    RunStatus,
    SlotRegained,
    SlotReleased,
    StageLogged,
    StudyImported,
    SubmitBegun,
    apply,
    outcome_of,
    plan,
    status_of,
    transition,
    wastes_slot,
)
from tunery_workers import JobState, JobStatus

PLACED = RunStatus(RunState.STORED, open=True, attempted=False, has_slot=True, stage=Stage.TRAINING, cancel=Cancel.NO)
SUBMITTING = PLACED._replace(attempted=True)
SUBMITTED = SUBMITTING._replace(state=RunState.SUBMITTED)
ENDED = SUBMITTED._replace(state=RunState.ENDED, has_slot=False)
CLOSED = ENDED._replace(open=False)
PHASES = (PLACED, SUBMITTING, SUBMITTED, ENDED, CLOSED)
END = JobEnded(Outcome(EndReason.EXITED_WELL))

# The next phase from each of PHASES; a dash where the event is refused.
TRANSITIONS = [
    (SubmitBegun(), Stage.TRAINING, "SUBMITTING SUBMITTING - - -"),
    (SlotRegained(), Stage.EVALUATION_JOB, "PLACED SUBMITTING - - -"),
    (JobSeen(), Stage.TRAINING, "SUBMITTED SUBMITTED SUBMITTED - -"),
    (JobUndelivered(), Stage.TRAINING, "- - SUBMITTING - -"),
    (StageLogged(True), Stage.TRAINING, "PLACED SUBMITTING SUBMITTED - -"),
    (StageLogged(True), Stage.BEFORE_EVALUATION, "- - - - -"),
    (StageLogged(False), Stage.EVALUATION_JOB, "- - - - -"),
    (CancelAsked(Cancel.STOP), Stage.TRAINING, "PLACED SUBMITTING SUBMITTED - -"),
    (StudyImported(), Stage.TRAINING, "PLACED SUBMITTING SUBMITTED - -"),
    (SlotReleased(), Stage.TRAINING, "PLACED SUBMITTING SUBMITTED - -"),
    (OutputsLost(), Stage.EVALUATION_JOB, "PLACED SUBMITTING SUBMITTED - -"),
    (OutputsLost(), Stage.TRAINING, "- - - - -"),
    (EvaluationQueued(has_machine=True), Stage.BEFORE_EVALUATION, "PLACED PLACED PLACED - -"),
    (EvaluationQueued(has_machine=False), Stage.EVALUATION_JOB, "SUBMITTING SUBMITTING SUBMITTING - -"),
    (EvaluationQueued(has_machine=True), Stage.EVALUATING, "- - - - -"),
    (END, Stage.TRAINING, "ENDED ENDED ENDED - -"),
    (JobRemoved(), Stage.TRAINING, "- - - CLOSED -"),
]


def test_the_stored_columns_give_the_phase():
    assert [status.phase for status in PHASES] == list(Phase)


@pytest.mark.parametrize(("event", "stage", "expected"), TRANSITIONS, ids=str)
def test_an_event_leads_to_its_phase_or_is_refused(event, stage, expected):
    results = [transition(status._replace(stage=stage), event) for status in PHASES]
    assert " ".join(after.phase.name if after else "-" for after in results) == expected


def test_the_docstrings_table_and_the_tested_one_have_every_event():
    events = set(typing.get_args(Event))
    assert {type(event) for event, _, _ in TRANSITIONS} == events
    assert [event for event in events if f" {event.__name__} " not in run_state_machine.__doc__] == []


@pytest.mark.parametrize(
    ("before", "event", "changes"),
    [
        (SUBMITTING, SubmitBegun(evaluation_job_follows=True), {"stage": Stage.BEFORE_EVALUATION}),
        (SUBMITTING._replace(stage=Stage.EVALUATION_JOB), SubmitBegun(), {}),
        (SUBMITTED, StageLogged(True), {"stage": Stage.EVALUATING}),
        (SUBMITTED._replace(stage=Stage.EVALUATING), StageLogged(False), {"stage": Stage.TRAINING}),
        (SUBMITTED, SlotReleased(), {"has_slot": False}),
        (PLACED._replace(has_slot=False), SlotRegained(), {"has_slot": True}),
        (SUBMITTED._replace(stage=Stage.EVALUATION_JOB), OutputsLost(), {"stage": Stage.BEFORE_EVALUATION}),
        (
            SUBMITTED._replace(stage=Stage.BEFORE_EVALUATION, cancel=Cancel.TIMEOUT),
            EvaluationQueued(has_machine=False),
            {"state": RunState.STORED, "stage": Stage.EVALUATION_JOB, "cancel": Cancel.NO},
        ),
        (SUBMITTED._replace(cancel=Cancel.MOVE), END, {"state": RunState.ENDED, "has_slot": False}),
    ],
)
def test_an_event_changes_only_its_own_columns(before, event, changes):
    assert transition(before, event) == before._replace(**changes)


@pytest.mark.parametrize(
    ("before", "event", "after"),
    [
        (Cancel.NO, CancelAsked(Cancel.TIMEOUT), Cancel.TIMEOUT),
        (Cancel.TIMEOUT, CancelAsked(Cancel.STOP_UNLESS_DONE), Cancel.STOP_UNLESS_DONE),
        (Cancel.STOP_UNLESS_DONE, CancelAsked(Cancel.STOP), Cancel.STOP),
        (Cancel.INTERRUPT, CancelAsked(Cancel.INTERRUPT), Cancel.INTERRUPT),
        (Cancel.STOP, CancelAsked(Cancel.TIMEOUT), None),
        (Cancel.TIMEOUT, CancelAsked(Cancel.INTERRUPT), None),
        (Cancel.INTERRUPT, CancelAsked(Cancel.MOVE), None),
        (Cancel.TIMEOUT, StudyImported(), Cancel.INTERRUPT),
        (Cancel.STOP_UNLESS_DONE, StudyImported(), Cancel.INTERRUPT),
        (Cancel.STOP, StudyImported(), None),
        (Cancel.MOVE, SubmitBegun(), None),
    ],
)
def test_which_reason_to_cancel_prevails(before, event, after):
    result = transition(SUBMITTING._replace(cancel=before), event)
    assert (result and result.cancel) == after


def test_a_record_takes_an_event_and_is_left_alone_by_a_refused_one():
    record = RunRecord(
        study_id=1, trial=1, number=1, revision=1, worker="w", host="", job="j", client_launched=False, create_time=0
    )
    assert (status_of(record), apply(record, JobRemoved()), status_of(record)) == (PLACED, False, PLACED)
    assert (apply(record, SubmitBegun()), status_of(record)) == (True, SUBMITTING)


def test_the_type_checker_refuses_any_other_write_to_a_runs_state():
    types = {field.name: field.type for field in dataclasses.fields(RunRecord)}
    assert {name for name, kind in types.items() if typing.get_origin(kind) is typing.Final} == set(RunStatus._fields)


def open_run(status, **fields):
    blank = dict.fromkeys(field.name for field in dataclasses.fields(OpenRun))
    return OpenRun(**blank | status._asdict() | {"host": ""} | fields)


def do(*actions):
    return Plan(actions=actions)


def lost(message, *before):
    return Plan(events=(*before, JobEnded(Outcome(EndReason.LOST, message))))


WAIT = Plan()
STOPPING = SUBMITTED._replace(cancel=Cancel.STOP)
PLANS = {
    "a stored run is submitted": (PLACED, {}, do(Action.SUBMIT)),
    "a submit is repeated until the job shows": (SUBMITTING, {"missing_for": 99}, do(Action.SUBMIT)),
    "a run that can still move is kept from a failing worker": (PLACED, {"is_reachable": False}, WAIT),
    "one that cannot move is submitted anyway": (SUBMITTING, {"is_reachable": False}, do(Action.SUBMIT)),
    "a job that another manager submitted is adopted": (SUBMITTING, {"state": JobState.WAITING}, do(Action.READ_LOG)),
    "a running job is read": (SUBMITTED, {"state": JobState.RUNNING}, do(Action.READ_LOG)),
    "a job that its worker lost is read to its end": (SUBMITTED, {"state": JobState.LOST}, do(Action.READ_LOG)),
    "an overdue job times out": (
        SUBMITTED,
        {"state": JobState.RUNNING, "is_overdue": True},
        Plan(events=(CancelAsked(Cancel.TIMEOUT),)),
    ),
    "time in a queue is no timeout": (SUBMITTED, {"state": JobState.WAITING, "is_overdue": True}, do(Action.READ_LOG)),
    "a stopped trial's job is cancelled, overdue or not": (
        STOPPING,
        {"state": JobState.RUNNING, "is_overdue": True},
        do(Action.CANCEL_JOB, Action.READ_LOG),
    ),
    "an ended job is not cancelled": (STOPPING, {"state": JobState.SUCCEEDED}, do(Action.READ_LOG)),
    "an old poll loses no job": (SUBMITTED, {}, WAIT),
    "a job may be missing for a while": (SUBMITTED, {"missing_for": 9}, WAIT),
    "a job that stays missing is lost": (SUBMITTED, {"missing_for": 10}, lost("its job has disappeared")),
    "a cancelled run waits for a new poll": (SUBMITTING._replace(cancel=Cancel.STOP), {}, WAIT),
    "and then ends with no job": (
        SUBMITTING._replace(cancel=Cancel.STOP),
        {"missing_for": 0},
        lost("its job was never submitted"),
    ),
    "a training with no slot is not submitted": (
        SUBMITTING._replace(has_slot=False),
        {"missing_for": 0},
        lost("its job was never submitted"),
    ),
    "an evaluation with no slot asks for one": (
        PLACED._replace(has_slot=False, stage=Stage.EVALUATION_JOB),
        {"missing_for": 0},
        do(Action.REGAIN_SLOT),
    ),
    "a job on another host is lost with its outputs": (
        SUBMITTED,
        {"state": JobState.RUNNING, "host": "here"},
        lost("its job was on another platform, out of this manager's reach", OutputsLost()),
    ),
    "an ended run's job is removed": (ENDED, {}, do(Action.REMOVE_JOB, Action.CLOSE)),
    "a withdrawn run has no job to remove": (ENDED._replace(attempted=False), {}, do(Action.CLOSE)),
    "another host's job is left there": (ENDED, {"host": "here"}, do(Action.CLOSE)),
}


@pytest.mark.parametrize(("status", "report", "expected"), PLANS.values(), ids=PLANS)
def test_what_a_report_calls_for(status, report, expected):
    assert plan(open_run(status), JobReport(**{"state": None, "patience": 10, **report})) == expected


@pytest.mark.parametrize(
    ("fields", "job", "expected"),
    [
        ({}, None, True),
        ({}, JobState.SUCCEEDED, True),
        ({}, JobState.WAITING, False),
        ({"driver": "manager"}, None, False),
        ({"host": "another"}, None, False),
        ({"has_slot": False}, None, False),
    ],
)
def test_only_an_undriven_run_with_no_live_job_wastes_its_slot(fields, job, expected):
    assert wastes_slot(open_run(SUBMITTED, **fields), job, "") == expected


@pytest.mark.parametrize("state", [state for state in JobState if state.ended])
def test_every_end_of_a_job_has_an_outcome(state):
    name = {"SUCCEEDED": "EXITED_WELL", "REFUSED": "NEVER_STARTED"}.get(state.name, state.name)
    assert outcome_of(JobStatus(state=state, message="why", exit_code=3)) == Outcome(EndReason[name], "why", 3)
