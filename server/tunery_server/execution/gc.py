"""Removes what is no longer wanted: surplus output folders, and all that a deleted study leaves."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial

from tunery.v1.spec_pb2 import StudySpec
from tunery_server.execution.jobs import reuse_group
from tunery_server.execution.pool.registry import WorkerPool
from tunery_server.execution.threads import in_thread
from tunery_server.execution.used_folders import UsedFolders
from tunery_server.store import directories, pareto_front, pooled_results, purge, studies, tables, trials
from tunery_server.store import runs as stored_runs
from tunery_server.store.records import Holder, PooledResult, StudyState, Tier, TrialRecord
from tunery_server.studies import lifecycle
from tunery_server.studies.repository import Repository
from tunery_server.studies.results import pooling, ranking
from tunery_server.studies.results.pooling import Estimator
from tunery_server.studies.spec.definition import Definition
from tunery_server.studies.trials import run_names
from tunery_workers import WorkerError

log = logging.getLogger(__name__)

OTHERS_SECONDS = 2.0


def trim_outputs(
    repository: Repository, pool: WorkerPool, study_id: int, fence: int | None = None, caller: str = ""
) -> None:
    """Applies `keep_outputs`. It waits only briefly for a worker other than the `caller`.

    Outputs stay until the study's tracker has what the program logged among them.
    """
    with repository.database.read() as tx:
        study, _ = repository.find(tx, study_id)
        definition = repository.definition(tx, study)
        if not definition.spec.run.HasField("keep_outputs"):
            return
        kept = [trial for trial in trials.with_outputs(tx, study_id) if not lifecycle.may_run_again(study, trial)]
        if study.has_repeats:
            points = pooled_results.find(tx, study_id, (trial.first_trial for trial in kept))
        else:
            alone = (pooling.pool([trial], definition.objectives, definition.bounds) for trial in kept)
            points = {point.first_trial: point for point in alone if point}
        estimator = Estimator.load(study.noise, definition.objectives)
        surplus = _surplus(kept, points, estimator, set(pareto_front.numbers(tx, study_id)), definition)
    if definition.spec.track:
        surplus = [trial for trial in surplus if not trial.has_untracked_outputs]
    slow = set()
    for trial in filter(study.owns_outputs_of, surplus):
        # One that is in trouble is left for a later pass, so that it delays no other.
        if (member := pool.members.get(trial.worker)) and not (member.health.failure or member.name in slow):
            key = run_names.outputs_key(definition.spec.name, study.uid, trial.number, trial.timeline)
            removal = in_thread(partial(member.worker.delete_outputs, key))
            try:
                removal.result(None if member.name == caller else OTHERS_SECONDS)
            except (TimeoutError, WorkerError) as error:
                log.warning("the outputs of trial %d of %s are left for now: %r", trial.number, study.name, error)
                slow.add(member.name)
                continue
            with repository.transaction(study_id, fence=fence) as transaction:
                if (current := transaction.trial(trial.number)).run == trial.run:
                    current.outputs = None


def _surplus(
    kept: Sequence[TrialRecord],
    points: Mapping[int, PooledResult],
    estimator: Estimator,
    front: set[int],
    definition: Definition,
) -> list[TrialRecord]:
    """Of the trials that have output folders, those that `keep_outputs` does not keep.

    One trial stands for each point, and its others come after all of those.
    """
    done = [trial for trial in kept if trial.ended and trial.holder != Holder.WORKER]
    ranked = {
        trial.number: points[trial.first_trial]
        for trial in done
        if trial.loss is not None and trial.first_trial in points
    }
    stand_ins: dict[int, int] = {}
    for number, point in sorted(ranked.items(), key=lambda item: (item[0] != item[1].trial, item[0])):
        stand_ins.setdefault(point.first_trial, number)
    on_front = {number for number in stand_ins.values() if ranked[number].trial in front}

    def best_first(trial: TrialRecord) -> tuple[bool, bool, bool, int, ranking.Result, int]:
        if (point := ranked.get(trial.number)) is None:
            return True, True, True, Tier.VIOLATING, ranking.Result(True, [], 0), -trial.number
        is_spare = stand_ins[point.first_trial] != trial.number
        return trial.number not in on_front, False, is_spare, point.tier, estimator.result(point), trial.number

    surplus = sorted(done, key=best_first)[definition.spec.run.keep_outputs :]
    # No member of a Pareto set is better than another, so all stay, however many they are.
    return [trial for trial in surplus if trial.number not in on_front or len(definition.objectives) == 1]


def release_environments(repository: Repository, pool: WorkerPool, study_id: int) -> bool:
    """For a study that starts no more trials. True once its idle environments are gone."""
    reusing = [each.worker for each in pool.members.values() if each.worker.reuses_jobs and not each.health.failure]
    if not reusing:
        return True
    with repository.database.read() as tx:
        study, _ = repository.find(tx, study_id)
    if study.state == StudyState.ACTIVE:
        return True
    busy = [each for each in reusing if not each.release_environments(reuse_group.study_prefix(study.uid))]
    return not busy


def erase(repository: Repository, pool: WorkerPool, study_id: int) -> None:
    """For a deleted study whose jobs are gone. Safe to repeat after a crash: the study's own row goes last.

    Of a study that another database has too, it removes only the outputs of the trials that the other lacks.
    """
    with repository.database.read() as tx:
        study, _ = repository.find(tx, study_id)
        name = repository.definition(tx, study).spec.name
        workers = stored_runs.workers_used(tx, study_id)
        is_shared = bool(study.original_scope) or study.shared_trials is not None
        own = list(filter(study.owns_outputs_of, trials.with_outputs(tx, study_id))) if is_shared else []
        sections = [StudySpec.FromString(spec).run for spec in studies.all_specs(tx, study_id)]
    # An upload stays for a day, for whoever knows its digest. Nobody knows that of a snapshot which a manager took.
    snapshots = {run.snapshot.archive for run in sections} - {run.directory_digest for run in sections} - {""}
    for trial in own:
        if member := pool.members.get(trial.worker):
            member.worker.delete_outputs(run_names.outputs_key(name, study.uid, trial.number, trial.timeline))
    folder = run_names.folder_name(name, study.uid)
    members = [pool.members[worker] for worker in workers & pool.members.keys()]
    if not is_shared:
        for member in members:
            member.worker.delete_outputs(folder)
        pool.directories.remove(folder)
        UsedFolders(pool.home).forget_study(folder)
    elif not study.original_scope:
        for member in members:
            member.worker.stop_board(folder)
    purge.remove_trials(repository.database, study_id)
    with repository.database.write() as tx:
        purge.remove_study(tx, study_id)
        for digest in snapshots:
            directories.remove_if_unused(tx, digest)
    repository.database.shrink([tables.directory_chunks] if snapshots else [])
    repository.announce(study)
