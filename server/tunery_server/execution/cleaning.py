"""Removes what is no longer wanted: surplus output folders, and all that a deleted study leaves."""

from tunery_server.execution.fleet import Fleet
from tunery_server.store import runs as stored_runs
from tunery_server.store import studies, trials
from tunery_server.studies import runs
from tunery_server.studies.ledger import Ledger


def trim_outputs(ledger: Ledger, fleet: Fleet, study_id: int, fence: int | None = None) -> None:
    """Applies `keep_outputs`."""
    with ledger.database.read() as tx:
        study, _ = ledger.find(tx, study_id)
        definition = ledger.definition(tx, study)
        if not definition.spec.run.HasField("keep_outputs"):
            return
        surplus = runs.surplus_outputs(trials.with_outputs(tx, study_id), study, definition)
    for trial in surplus:
        if member := fleet.members.get(trial.worker):
            member.worker.delete_outputs(runs.outputs_key(definition.spec.name, study.uid, trial.number))
            with ledger.change(study_id, fence=fence) as change:
                if (current := change.trial(trial.number)).run == trial.run:
                    current.outputs = None


def erase(ledger: Ledger, fleet: Fleet, study_id: int) -> None:
    """For a deleted study whose jobs are gone. Safe to repeat after a crash: the study's own row goes last."""
    with ledger.database.read() as tx:
        study, _ = ledger.find(tx, study_id)
        folder = runs.folder_name(ledger.definition(tx, study).spec.name, study.uid)
        workers = stored_runs.workers_used(tx, study_id)
    for name in workers & fleet.members.keys():
        fleet.members[name].worker.delete_outputs(folder)
    fleet.directories.remove(folder)
    gone = False
    while not gone:
        with ledger.database.write() as tx:
            gone = studies.purge_some(tx, study_id)
    ledger.announce(study)
