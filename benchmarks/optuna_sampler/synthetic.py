"""Made-up define-by-run objectives. The seed picks the best branch and places the optimum, where the value is 0."""

import math
import random
from collections.abc import Callable, Sequence

from optuna import Trial

Objective = Callable[[Trial], float]


def _costs(choices: Sequence[object], step: float, rng: random.Random) -> dict[object, float]:
    return {choice: rank * step for rank, choice in enumerate(rng.sample(choices, len(choices)))}


def classifiers(seed: int) -> Objective:
    """An `if` over three models. Each has a curved or slanted valley, and an error that levels off far from it."""
    rng = random.Random(f"classifiers {seed}")
    costs = _costs(["svm", "forest", "boosting"], 0.03, rng)
    c, gamma, depth, features = rng.uniform(-2, 3), rng.uniform(-4, 0), rng.randint(3, 28), rng.uniform(0.2, 0.9)
    rate, trees, share = rng.uniform(-2.5, -0.5), rng.randrange(100, 451, 50), rng.uniform(0.55, 0.95)

    def objective(trial: Trial) -> float:
        model = trial.suggest_categorical("model", ["svm", "forest", "boosting"])
        if model == "svm":
            u = math.log10(trial.suggest_float("C", 1e-3, 1e4, log=True)) - c
            v = math.log10(trial.suggest_float("gamma", 1e-5, 10, log=True)) - gamma
            distance = 0.3 * (v + 0.5 * u) ** 2 + 0.03 * u**2
        elif model == "forest":
            distance = 0.2 * abs(math.log2(trial.suggest_int("max_depth", 2, 32, log=True) / depth))
            distance += (trial.suggest_float("max_features", 0.1, 1) - features) ** 2
        else:
            u = math.log10(trial.suggest_float("learning_rate", 1e-3, 1, log=True)) - rate
            v = math.log10(trial.suggest_int("trees", 50, 500, step=50) / trees)
            distance = 0.5 * (u + v) ** 2 + 0.1 * v**2 + (trial.suggest_float("subsample", 0.5, 1) - share) ** 2
        return costs[model] + 0.4 * (1 - math.exp(-distance))

    return objective


def layers(seed: int) -> Objective:
    """A loop over up to three layers, each with a width and a dropout rate. The optimizer moves the best rate."""
    rng = random.Random(f"layers {seed}")
    best_count = rng.randint(1, 3)
    widths, dropouts = [rng.randint(8, 120) for _ in range(3)], [rng.uniform(0.05, 0.45) for _ in range(3)]
    costs = _costs(["adam", "rmsprop", "sgd"], 0.02, rng)
    rates = {name: rng.uniform(-4.3, -1.5) for name in costs}

    def objective(trial: Trial) -> float:
        count = trial.suggest_int("n_layers", 1, 3)
        misfit = 0.0
        for layer in range(count):
            misfit += 0.02 * math.log2(trial.suggest_int(f"units_{layer}", 4, 128) / widths[layer]) ** 2
            misfit += 0.5 * (trial.suggest_float(f"dropout_{layer}", 0, 0.5) - dropouts[layer]) ** 2
        optimizer = trial.suggest_categorical("optimizer", ["adam", "rmsprop", "sgd"])
        gap = math.log10(trial.suggest_float("lr", 1e-5, 1e-1, log=True)) - rates[optimizer]
        too_fast_or_slow = math.tanh((0.3 if gap > 0 else 0.08) * gap**2)
        return 0.03 * abs(count - best_count) + misfit / count + costs[optimizer] + too_fast_or_slow

    return objective


def ranges(seed: int) -> Objective:
    """One range differs by branch, one ends at another parameter's value, and one is under an `if` on a float."""
    rng = random.Random(f"ranges {seed}")
    bounds = {"sgd": (-3, 0), "adam": (-6, -2)}
    costs = _costs(list(bounds), 0.05, rng)
    rates = {name: rng.uniform(low + 0.3, high - 0.3) for name, (low, high) in bounds.items()}
    best_epochs, momentum = rng.randint(30, 95), rng.uniform(0.3, 0.95)
    best_warmup, best_mixup, best_alpha = (
        rng.randint(1, best_epochs // 2),
        rng.uniform(0.05, 0.95),
        rng.uniform(0.2, 1.8),
    )

    def objective(trial: Trial) -> float:
        optimizer = trial.suggest_categorical("optimizer", ["sgd", "adam"])
        low, high = bounds[optimizer]
        gap = math.log10(trial.suggest_float("lr", 10.0**low, 10.0**high, log=True)) - rates[optimizer]
        loss = costs[optimizer] + 0.15 * abs(gap) ** 1.5
        if optimizer == "sgd":
            loss += 0.5 * (trial.suggest_float("momentum", 0, 0.99) - momentum + 0.1 * gap) ** 2
        epochs = trial.suggest_int("epochs", 10, 100)
        warmup = trial.suggest_int("warmup", 0, epochs // 2)
        loss += 0.1 * math.log(epochs / best_epochs) ** 2 + 0.2 * ((warmup - best_warmup) / 25) ** 2
        mixup = trial.suggest_float("mixup", 0, 1)
        if mixup > 0.3:
            loss += 0.1 * (trial.suggest_float("alpha", 0.1, 2) - best_alpha) ** 2
        return loss + 0.3 * (mixup - best_mixup) ** 2

    return objective


def jenatton(seed: int) -> Objective:
    """After the tree of Jenatton, Archambeau, González and Seeger (2017), with its leaves shuffled and shifted."""
    rng = random.Random(f"jenatton {seed}")
    costs = _costs(["00", "01", "10", "11"], 0.1, rng)
    centres = {leaf: rng.uniform(-0.8, 0.8) for leaf in costs}

    def objective(trial: Trial) -> float:
        first = trial.suggest_categorical("first", ["0", "1"])
        leaf = first + trial.suggest_categorical(f"second_{first}", ["0", "1"])
        shared = trial.suggest_float(f"r_{first}", 0, 1)
        return costs[leaf] + (trial.suggest_float(f"x_{leaf}", -1, 1) - centres[leaf]) ** 2 + shared

    return objective


def rugged(seed: int) -> Objective:
    """Each of three branches has many local minima: Ackley's, Rastrigin's and Levy's functions, in 2 or 3 numbers."""
    rng = random.Random(f"rugged {seed}")
    sizes = {"ackley": 3, "rastrigin": 2, "levy": 3}
    costs = _costs(list(sizes), 0.1, rng)
    centres = {name: [rng.uniform(-3.5, 3.5) for _ in range(size)] for name, size in sizes.items()}

    def objective(trial: Trial) -> float:
        name = trial.suggest_categorical("function", list(sizes))
        z = [trial.suggest_float(f"{name}_{i}", -5, 5) - centre for i, centre in enumerate(centres[name])]
        square, ripple = sum(v * v for v in z) / len(z), sum(math.cos(2 * math.pi * v) for v in z) / len(z)
        if name == "ackley":
            value = 20 - 20 * math.exp(-0.2 * math.sqrt(square)) + math.e - math.exp(ripple)
        elif name == "rastrigin":
            value = (square + 10 - 10 * ripple) / 2
        else:
            w = [1 + v / 4 for v in z]
            value = math.sin(math.pi * w[0]) ** 2 + (w[-1] - 1) ** 2 * (1 + math.sin(2 * math.pi * w[-1]) ** 2)
            value += sum((v - 1) ** 2 * (1 + 10 * math.sin(math.pi * v + 1) ** 2) for v in w[:-1])
        return costs[name] + max(value, 0) / 10

    return objective
