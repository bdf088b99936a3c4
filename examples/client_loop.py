"""Level 1: this program asks for parameters, trains, and reports. The manager only keeps the books."""

import tunery

STUDY = {
    "name": "descent",
    "objective": {"metric": "loss", "goal": "minimize"},
    "parameters": {
        "lr": {"type": "float", "min": 1e-4, "max": 1, "scale": "log"},
        "momentum": {"type": "float", "min": 0, "max": 0.9, "step": 0.1},
    },
    "early_stopping": "median",
    "budget": {"max_trials": 30},
}


def train(lr, momentum):
    """Gradient descent on (x - 3)^2. Yields the loss after each step."""
    x = velocity = 0.0
    for _ in range(20):
        velocity = momentum * velocity - lr * 2 * (x - 3)
        x += velocity
        yield (x - 3) ** 2


with tunery.connect() as client:
    study = client.create_study(STUDY)
    while (trial := study.suggest()) is not None:
        for step, loss in enumerate(train(**trial.parameters), start=1):
            trial.report({"loss": loss}, step=step)
            if trial.should_stop():
                break
        trial.complete()
    best = study.best_trial()
    print(f"best: trial {best.number}, loss={best.metrics['loss']:.3g}, {best.parameters}")
