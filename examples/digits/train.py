"""Trains a small neural network on scikit-learn's handwritten digits. It knows nothing of tunery."""

import argparse

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=1e-3)
parser.add_argument("--layers", type=int, default=1)
parser.add_argument("--width", type=int, default=64)
parser.add_argument("--batch", type=int, default=32)
parser.add_argument("--optimizer", choices=["sgd", "adam"], default="adam")
parser.add_argument("--momentum", type=float, default=0.9)
parser.add_argument("--epochs", type=int, default=40)
args = parser.parse_args()

images, labels = load_digits(return_X_y=True)
x_train, x_valid, y_train, y_valid = train_test_split(images / 16, labels, stratify=labels, random_state=0)

model = MLPClassifier(
    hidden_layer_sizes=[args.width] * args.layers,
    solver=args.optimizer,
    learning_rate_init=args.lr,
    momentum=args.momentum,
    batch_size=args.batch,
    random_state=0,
)
for epoch in range(1, args.epochs + 1):
    model.partial_fit(x_train, y_train, classes=np.arange(10))
    print(f"epoch={epoch} loss={model.loss_:.4f} accuracy={model.score(x_valid, y_valid):.4f}")
