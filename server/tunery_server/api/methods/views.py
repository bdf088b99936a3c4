"""Records as the proto shows them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from tunery.v1 import resources_pb2 as pb
from tunery.v1.spec_pb2 import Code, StudySpec
from tunery.values import fill_map
from tunery_server.search.estimates import Estimate
from tunery_server.store import pooled_results
from tunery_server.store.engine.database import Transaction
from tunery_server.store.environments import PythonEnvironment
from tunery_server.store.points import PointRecord
from tunery_server.store.records import Holder, RunRecord, Stage, StudyRecord, TrialRecord, TrialState
from tunery_server.studies.repository import READ_ONLY
from tunery_server.studies.results.curves import Objective
from tunery_server.studies.results.pooling import Estimator, pool
from tunery_server.studies.spec.definition import Definition
from tunery_server.studies.transaction import StudyTransaction
from tunery_server.tokens import timeline_uid

TRIAL_STATES: dict[Any, pb.TrialState.ValueType] = {
    state: pb.TrialState.Value(f"TRIAL_STATE_{state.upper()}") for state in TrialState
}
_COUNTS = ("total", "abandoned", *(state.value for state in TrialState))


def study_state(record: StudyRecord) -> pb.StudyState.ValueType:
    return pb.StudyState.Value(f"STUDY_STATE_{record.state.upper()}")


def study(record: StudyRecord, definition: Definition, now: float) -> pb.Study:
    fraction, whole = math.modf(record.active_time_at(now))
    algorithm, reason = definition.algorithm.explain(record.total)
    return pb.Study(
        name=definition.spec.name,
        uid=record.uid,
        spec=definition.spec,
        revision=record.revision,
        state=study_state(record),
        message=READ_ONLY if record.original_scope and not record.ended else record.message,
        limit=pb.Limit.Value(f"LIMIT_{(record.ended and record.limit_reached.upper()) or 'UNSPECIFIED'}"),
        counts=pb.TrialCounts(**{name: getattr(record, name) for name in _COUNTS}),
        best_trial=record.best_trial,
        algorithm=algorithm,
        algorithm_reason=reason,
        driver=(record.driver or "").rpartition(":")[0],
        needs_driver=record.needs_driver and not record.original_scope,
        jobs=record.jobs,
        source=record.source,
        owner=record.owner,
        tracker_url=record.tracker_url,
        create_time=_time(record.create_time),
        update_time=_time(record.update_time),
        active_time=Duration(seconds=int(whole), nanos=int(fraction * 1e9)),
        cost=max(0, record.cost_at(now)),
        noise={metric: model["std"] for metric, model in record.noise.items() if model["std"] is not None},
    )


def study_for_job(record: StudyRecord, definition: Definition) -> pb.Study:
    """No more than a client needs in order to report."""
    spec = StudySpec(name=definition.spec.name, objectives=definition.spec.objectives)
    return pb.Study(name=spec.name, uid=record.uid, spec=spec, state=study_state(record))


def changed_study(transaction: StudyTransaction) -> pb.Study:
    transaction.settle()
    return study(transaction.study, transaction.definition, transaction.now)


def estimate(objective: Objective, of_loss: Estimate) -> pb.Estimate:
    return pb.Estimate(mean=objective.loss(of_loss.mean), error=of_loss.error, count=of_loss.count)


def trial_viewer(
    tx: Transaction, study: StudyRecord, definition: Definition, now: float, records: Sequence[TrialRecord]
) -> Callable[[TrialRecord], pb.Trial]:
    """Shows any of these trials, with what is known of its point. It needs the transaction no longer."""
    objectives = definition.objectives
    estimator = Estimator.load(study.noise, objectives)
    points = pooled_results.find(tx, study.id, (each.first_trial for each in records)) if study.has_repeats else None

    def show(record: TrialRecord) -> pb.Trial:
        if points is None:
            point, violation = None if record.loss is None else pool([record], objectives, ()), record.violation
        else:
            point = points.get(record.first_trial)
            violation = point.violation if point and record.loss is not None else ""
        view = _trial(study, record, violation, now)
        for objective, each in zip(objectives, estimator.estimates(point) if point else (), strict=False):
            view.estimate[objective.metric].CopyFrom(estimate(objective, each))
        return view

    return show


def changed_trials(transaction: StudyTransaction, records: Sequence[TrialRecord]) -> list[pb.Trial]:
    if transaction.study.has_repeats:
        transaction.recount()
    show = trial_viewer(transaction.sql, transaction.study, transaction.definition, transaction.now, records)
    return list(map(show, records))


def changed_trial(transaction: StudyTransaction, record: TrialRecord) -> pb.Trial:
    return changed_trials(transaction, [record])[0]


def _trial(study: StudyRecord, record: TrialRecord, violation: str, now: float) -> pb.Trial:
    view = pb.Trial(
        study=study.name or "",
        study_uid=timeline_uid(study.uid, study.timeline),
        number=record.number,
        state=TRIAL_STATES[record.state],
        message="; ".join(filter(None, (record.message, violation))),
        violation=violation,
        seed=record.seed,
        repeat_of=record.repeat_of,
        cost=max(0, record.cost_at(now)),
        origin=record.origin,
        parent=record.parent or 0,
        note=record.note,
        abandoned=record.abandoned,
        metrics=record.metrics,
        run=record.run,
        revision=record.revision,
        worker=record.worker,
        url=record.url,
        tracker_url=record.tracker_url,
        outputs=record.outputs or "",
        client_id=record.client_id,
        step=record.step,
        has_job=record.holder == Holder.WORKER,
        create_time=_time(record.create_time),
        start_time=_time(record.start_time),
        end_time=_time(record.end_time),
    )
    fill_map(view.parameters, record.parameters)
    if record.code:
        view.code.CopyFrom(Code(**record.code))
    if record.suggested:
        fill_map(view.suggested_parameters, record.suggested)
    return view


def run(record: RunRecord, python: PythonEnvironment | None) -> pb.Run:
    return pb.Run(
        number=record.number,
        worker=record.worker,
        job=record.job,
        message=record.message,
        exit_code=record.exit_code,
        replicas=record.replicas,
        url=record.url,
        machine=record.machine,
        gpus=record.gpus,
        host=record.hostname or record.host,
        image=record.image,
        python=pb.PythonEnvironment(**python._asdict()) if python else None,
        evaluation=Stage(record.stage).has_trained,
        start_time=_time(record.training_start or record.start_time),
        end_time=_time(record.end_time),
    )


def point(record: PointRecord) -> pb.Point:
    return pb.Point(run=record.run, metric=record.metric, step=record.step, value=record.value, time=_time(record.time))


def _time(seconds: float | None) -> Timestamp | None:
    return None if seconds is None else Timestamp(seconds=int(seconds), nanos=int(seconds % 1 * 1e9))
