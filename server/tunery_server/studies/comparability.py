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
    specs = {revision: repository.definition(tx, study, revision).spec for revision in sorted(counts)}
    groups: list[list[int]] = []
    for revision, spec in specs.items():
        if not groups or diff.affects_results(specs[groups[-1][0]], spec):
            groups.append([])
        groups[-1].append(revision)
    if len(groups) < 2:
        return []

    def describe(group: list[int]) -> str:
        count = sum(map(counts.__getitem__, group))
        return f"{group[0]}{f' to {group[-1]}' * (len(group) > 1)} ({count} trial{'s' * (count != 1)})"

    listed = ", ".join(["..."] * (len(groups) > MOST_NAMED) + list(map(describe, groups[-MOST_NAMED:])))
    _, best = repository.find_trial(tx, study.id, study.best_trial)
    return [
        f"this ranking mixes revisions whose code or command differs, so their results may not compare: {listed}; "
        f"trial {best.number} ran revision {best.revision}"
    ]
