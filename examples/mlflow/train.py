"""Fits a line by gradient descent. It prints nothing, and knows MLflow but not tunery."""

import argparse

import mlflow

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--epochs", type=int, default=10)
args = parser.parse_args()

points = [(x / 10, 3 * x / 10) for x in range(10)]
mlflow.set_experiment("lines")
with mlflow.start_run():
    mlflow.log_params(vars(args))
    slope = 0.0
    for epoch in range(args.epochs):
        slope -= args.lr * sum(2 * (slope * x - y) * x for x, y in points) / len(points)
        mlflow.log_metric("loss", sum((slope * x - y) ** 2 for x, y in points) / len(points), step=epoch)
    mlflow.log_dict({"slope": slope}, "model.json")
