"""Made-up functions over mixed and conditional spaces. The seed places the optimum, where the value is 0."""

import math
import random
from collections.abc import Callable
from typing import Any

Function = Callable[[dict[str, Any]], float]


def _penalties(values: list[Any], step: float, rng: random.Random) -> dict[Any, float]:
    return {value: rank * step for rank, value in enumerate(rng.sample(values, len(values)))}


NETWORK = {
    "lr": {"type": "float", "min": 1e-5, "max": 1, "scale": "log"},
    "decay": {"type": "float", "min": 1e-7, "max": 1e-1, "scale": "log"},
    "dropout": {"type": "float", "min": 0, "max": 0.7},
    "layers": {"type": "int", "min": 1, "max": 8},
    "batch": {"type": "discrete", "values": [16, 32, 64, 128, 256]},
    "optimizer": {"type": "categorical", "values": ["sgd", "adam", "rmsprop"]},
    "activation": {"type": "categorical", "values": ["relu", "tanh", "gelu", "elu"]},
}


def network(seed: int) -> Function:
    """The best learning rate moves with the optimizer and the batch, and one that is too high costs more."""
    rng = random.Random(f"network {seed}")
    rates = {name: rng.uniform(-4, -1.3) for name in NETWORK["optimizer"]["values"]}
    decay, dropout, layers, batch = rng.uniform(-6, -2), rng.uniform(0.05, 0.6), rng.randint(1, 8), rng.randint(4, 8)
    optimizers = _penalties(NETWORK["optimizer"]["values"], 0.1, rng)
    activations = _penalties(NETWORK["activation"]["values"], 0.06, rng)

    def loss(p: dict[str, Any]) -> float:
        size = math.log2(p["batch"]) - batch
        rate = math.log10(p["lr"]) - rates[p["optimizer"]] - 0.15 * size
        return (
            (0.3 if rate > 0 else 0.12) * rate**2
            + 0.03 * (math.log10(p["decay"]) - decay) ** 2
            + (p["dropout"] - dropout) ** 2
            + 0.04 * abs(p["layers"] - layers)
            + 0.02 * size**2
            + optimizers[p["optimizer"]]
            + activations[p["activation"]]
        )

    return loss


INTEGERS = {
    **{f"n{i}": {"type": "int", "min": 0, "max": 15} for i in range(4)},
    **{f"w{i}": {"type": "int", "min": 8, "max": 1024, "scale": "log"} for i in range(2)},
    **{f"x{i}": {"type": "float", "min": 0, "max": 1} for i in range(2)},
}


def integers(seed: int) -> Function:
    """Ackley's function of sums of neighbouring parameters, most of which are whole."""
    rng = random.Random(f"integers {seed}")
    counts = [rng.randint(1, 14) for _ in range(4)]
    widths = [round(2 ** rng.uniform(4, 9)) for _ in range(2)]
    shares = [rng.uniform(0.1, 0.9) for _ in range(2)]

    def loss(p: dict[str, Any]) -> float:
        gaps = [(p[f"n{i}"] - best) / 2 for i, best in enumerate(counts)]
        gaps += [math.log2(p[f"w{i}"] / best) for i, best in enumerate(widths)]
        gaps += [6 * (p[f"x{i}"] - best) for i, best in enumerate(shares)]
        z = [gap + 0.4 * gaps[i - 1] for i, gap in enumerate(gaps)]
        spread, ripple = math.sqrt(sum(v * v for v in z) / 8), sum(math.cos(2 * math.pi * v) for v in z) / 8
        return max(20 - 20 * math.exp(-0.2 * spread) + math.e - math.exp(ripple), 0.0)

    return loss


CATEGORIES = {
    **{f"c{i}": {"type": "categorical", "values": list("abcde")} for i in range(6)},
    **{f"x{i}": {"type": "float", "min": -1, "max": 1} for i in range(2)},
}


def categories(seed: int) -> Function:
    """Each category has a cost, so has each pair of neighbours, and the first category moves the numbers' optimum."""
    rng = random.Random(f"categories {seed}")
    costs = [_penalties(list("abcde"), rng.uniform(0.03, 0.2), rng) for _ in range(6)]
    pairs = [{(a, b): rng.uniform(0, 0.2) for a in "abcde" for b in "abcde"} for _ in range(5)]
    for i, pair in enumerate(pairs):
        pair[next(iter(costs[i])), next(iter(costs[i + 1]))] = 0
    centres = {value: (rng.uniform(-0.8, 0.8), rng.uniform(-0.8, 0.8)) for value in "abcde"}

    def loss(p: dict[str, Any]) -> float:
        chosen = [p[f"c{i}"] for i in range(6)]
        return (
            sum(costs[i][value] for i, value in enumerate(chosen))
            + sum(pair[chosen[i], chosen[i + 1]] for i, pair in enumerate(pairs))
            + 0.5 * math.dist((p["x0"], p["x1"]), centres[chosen[0]]) ** 2
        )

    return loss


OPTIMIZERS = {
    "lr": {"type": "float", "min": 1e-5, "max": 1, "scale": "log"},
    "optimizer": {"type": "categorical", "values": ["sgd", "adam", "lion"]},
    "schedule": {"type": "categorical", "values": ["constant", "cosine", "steps"]},
    "momentum": {"type": "float", "min": 0, "max": 0.99, "when": {"optimizer": ["sgd"]}},
    "beta": {"type": "float", "min": 0.5, "max": 0.999, "when": {"optimizer": ["adam", "lion"]}},
    "epsilon": {"type": "float", "min": 1e-10, "max": 1e-3, "scale": "log", "when": {"optimizer": ["adam"]}},
    "warmup": {"type": "int", "min": 0, "max": 20, "when": {"schedule": ["cosine"]}},
    "gamma": {"type": "float", "min": 0.05, "max": 0.9, "when": {"schedule": ["steps"]}},
}


def optimizers(seed: int) -> Function:
    """A loss that levels off far from the optimum, as an error rate does."""
    rng = random.Random(f"optimizers {seed}")
    rates = {name: rng.uniform(-4, -1) for name in OPTIMIZERS["optimizer"]["values"]}
    costs = _penalties(list(rates), 0.08, rng) | _penalties(OPTIMIZERS["schedule"]["values"], 0.05, rng)
    best = {
        "momentum": (rng.uniform(0.3, 0.95), 0.8),
        "beta": (rng.uniform(0.6, 0.98), 0.6),
        "epsilon": (rng.uniform(-9, -4), 9),
        "warmup": (rng.randint(2, 18), 25),
        "gamma": (rng.uniform(0.1, 0.8), 1),
    }

    def loss(p: dict[str, Any]) -> float:
        values = {**p, "epsilon": math.log10(p["epsilon"])} if "epsilon" in p else p
        own = sum(((values[name] - at) / width) ** 2 for name, (at, width) in best.items() if name in p)
        rate = math.log10(p["lr"]) - rates[p["optimizer"]]
        return math.tanh(0.2 * rate**2 + own + costs[p["optimizer"]] + costs[p["schedule"]])

    return loss


TREE: dict[str, dict[str, Any]] = {
    "family": {"type": "categorical", "values": ["a", "b"]},
    "shared": {"type": "float", "min": 0, "max": 1},
    "kind_a": {"type": "categorical", "values": ["p", "q"], "when": {"family": ["a"]}},
    "kind_b": {"type": "categorical", "values": ["r", "s"], "when": {"family": ["b"]}},
    **{
        f"{leaf}{i}": {"type": "float", "min": 0, "max": 1, "when": {parent: [leaf]}}
        for parent, leaves in (("kind_a", "pq"), ("kind_b", "rs"))
        for leaf in leaves
        for i in range(3)
    },
}


def tree(seed: int) -> Function:
    """Four leaves under two levels of conditions, each with a bowl of its own."""
    rng = random.Random(f"tree {seed}")
    costs = _penalties(list("pqrs"), 0.1, rng)
    best = {name: rng.uniform(0.1, 0.9) for name, each in TREE.items() if each["type"] == "float"}

    def loss(p: dict[str, Any]) -> float:
        return costs[p[f"kind_{p['family']}"]] + sum(abs(p[n] - at) ** 1.5 for n, at in best.items() if n in p)

    return loss
