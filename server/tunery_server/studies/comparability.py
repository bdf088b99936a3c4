"""Says when a study's ranking mixes results of revisions that run or report differently."""

from tunery_server.store import trials
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import StudyRecord
from tunery_server.studies.repository import Repository
from tunery_server.studies.spec import diff

MOST_NAMED = 6


def warnings(repository: Repository, tx: Transaction, study: StudyRecord) -> list[str]:
    if study.revision == 1 or not study.best_trial:
        return []
    counts = trials.results_by_revision(tx, study.id)
    specs = [repository.definition(tx, study, revision).spec for revision in counts]
    if not any(diff.affects_results(specs[0], other) for other in specs[1:]):
        return []
    revisions = [f"{revision} ({count} trial{'s' * (count != 1)})" for revision, count in sorted(counts.items())]
    listed = ", ".join(revisions if len(revisions) <= MOST_NAMED else ["...", *revisions[-MOST_NAMED:]])
    _, best = repository.find_trial(tx, study.id, study.best_trial)
    return [
        f"this ranking mixes revisions whose code or command differs, so their results may not compare: {listed}; "
        f"trial {best.number} ran revision {best.revision}"
    ]
