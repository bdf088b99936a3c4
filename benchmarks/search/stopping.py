"""What early stopping saves on real learning curves. Run it as `python -m benchmarks.search.stopping`.

For each seed, random networks are trained on the digits, and their curves are then reported to a real manager under
each rule. The accuracy is that of the study's best trial, on test images that no rule or choice has seen.
"""

import math
import os
import random
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor

from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import tunery

SEEDS = range(8)
TRIALS = 50
EPOCHS = 27
RULES = ("none", "auto", "median", "asha")

Curve = list[tuple[float, float]]
"""Each epoch's accuracy in validation and in the test."""


def curves(seed: int) -> list[Curve]:
    x, y = datasets.load_digits(return_X_y=True)
    x, x_rest, y, y_rest = train_test_split(x / 16, y, train_size=700, random_state=seed)
    rng, found = random.Random(seed), []
    for _ in range(TRIALS):
        network = MLPClassifier(
            hidden_layer_sizes=round(2 ** rng.uniform(3, 7)),
            solver=rng.choice(["adam", "sgd"]),
            learning_rate_init=10 ** rng.uniform(-4, -0.3),
            alpha=10 ** rng.uniform(-6, 0),
            batch_size=rng.choice([32, 64, 128]),
            random_state=seed,
        )
        rights = (network.partial_fit(x, y, classes=range(10)).predict(x_rest) == y_rest for _ in range(EPOCHS))
        found.append([(right[::2].mean(), right[1::2].mean()) for right in rights])
    return found


def replay(client: tunery.Client, rule: str, seed: int, found: list[Curve]) -> tuple[float, int]:
    study = client.create_study(
        {
            "name": f"{rule} {seed}",
            "objective": {"metric": "accuracy", "goal": "maximize"},
            "parameters": {"network": {"type": "int", "min": 1, "max": TRIALS}},
            "algorithm": "grid",
            "early_stopping": rule,
        }
    )
    epochs = 0
    for curve in found:
        trial = study.suggest()
        for epoch, (accuracy, test) in enumerate(curve, 1):
            epochs += 1
            if trial.report({"accuracy": accuracy, "test": test}, epoch):
                break
        trial.complete()
    return study.best_trial().metrics["test"], epochs


def main() -> None:
    with ProcessPoolExecutor() as pool:
        found = list(pool.map(curves, SEEDS))
    with tempfile.TemporaryDirectory() as home:
        os.environ["TUNERY_HOME"] = home
        with tunery.connect() as client:
            results = {rule: [replay(client, rule, seed, found[seed]) for seed in SEEDS] for rule in RULES}
    for rule, runs in results.items():
        changes = [own - full for (own, _), (full, _) in zip(runs, results["none"], strict=True)]
        print(
            f"{rule}: test accuracy {statistics.mean(accuracy for accuracy, _ in runs):.4f}, "
            f"change {statistics.mean(changes):+.4f} ± {statistics.stdev(changes) / math.sqrt(len(changes)):.4f}, "
            f"{statistics.mean(epochs for _, epochs in runs) / TRIALS / EPOCHS:.0%} of the epochs"
        )


if __name__ == "__main__":
    main()
