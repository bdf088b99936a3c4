"""What a model expects of the best trial on a new seed, in a study that has repeated no point."""

from tunery_server.search.estimates import Estimate
from tunery_server.store import trials
from tunery_server.studies import observations
from tunery_server.studies.repository import Repository
from tunery_server.studies.results.curves import Objective

_BEST = 100
_LATEST = 200


def of_best(repository: Repository, name: str) -> tuple[int, dict[Objective, Estimate]]:
    """The best trial's number, and an estimate of the loss for each objective in which the model sees noise."""
    with repository.database.read() as tx:
        study, _ = repository.find(tx, name)
        definition = repository.definition(tx, study)
        records = trials.best(tx, study.id, _BEST) + trials.page(tx, study.id, after=study.total - _LATEST)
    seen = [
        observations.without_curves(trial, definition) for trial in {each.number: each for each in records}.values()
    ]
    if not study.best_trial or any(trial.repeat_of and trial.losses for trial in seen):
        return study.best_trial, {}
    from tunery_server.search import model_noise  # SciPy is slow to load.

    estimates = zip(definition.objectives, model_noise.predict(definition.space, seen, study.best_trial), strict=False)
    return study.best_trial, {objective: each for objective, each in estimates if each}
