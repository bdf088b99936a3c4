import random

from tests.rig import spec


def score(trial):
    return 1 - (trial["x"] - 0.5) ** 2


def study_of(client, noise):
    rng, objective = random.Random(0), {"metric": "score", "goal": "maximize"}
    study = client.create_study(spec(objective=objective, algorithm={"name": "sobol", "seed": 0}))
    study.complete_many({trial: score(trial) + rng.gauss(0, noise) for trial in study.suggest_many(40)})
    return study


def test_where_the_model_sees_noise_it_expects_less_of_the_best_trial(client):
    study = study_of(client, 0.05)
    best, expected = study.best_trial(), study.predict_best()["score"]
    assert abs(expected.mean - score(best)) < 2 * expected.error < best.metrics["score"] - score(best)


def test_exact_results_get_no_prediction(client):
    assert study_of(client, 0).predict_best() == {}
