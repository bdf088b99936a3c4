"""Fits a line by gradient descent. It is written for W&B, and knows nothing of tunery."""

import wandb

TRAINING = [(x / 10, 3 * x / 10 + 1) for x in range(0, 20, 2)]
VALIDATION = [(x / 10, 3 * x / 10 + 1) for x in range(1, 20, 2)]

with wandb.init(config={"lr": 0.01, "momentum": 0, "epochs": 20}) as run:
    slope = offset = slope_speed = offset_speed = 0.0
    for _ in range(run.config.epochs):
        errors = [(x, slope * x + offset - y) for x, y in TRAINING]
        slope_speed = run.config.momentum * slope_speed + sum(x * error for x, error in errors) / len(errors)
        offset_speed = run.config.momentum * offset_speed + sum(error for _, error in errors) / len(errors)
        slope -= run.config.lr * slope_speed
        offset -= run.config.lr * offset_speed
        run.log({"val_loss": sum((slope * x + offset - y) ** 2 for x, y in VALIDATION) / len(VALIDATION)})
