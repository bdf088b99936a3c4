"""Trains a small neural network for one more round, from the checkpoint in its output folder if there is one."""

import argparse
import os
import pickle
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=1e-2)
parser.add_argument("--decay", type=float, default=1e-4)
parser.add_argument("--epochs", type=int, default=3, help="in each round")
args = parser.parse_args()

images, labels = load_digits(return_X_y=True)
x_train, x_valid, y_train, y_valid = train_test_split(images / 16, labels, stratify=labels, random_state=0)

# The checkpoint is the parent's, or this trial's own if this run is a retry. It holds no hyperparameters.
checkpoint, trial = Path(os.environ.get("TUNERY_OUTPUT_DIR", "."), "checkpoint.pkl"), os.environ.get("TUNERY_TRIAL")
model = MLPClassifier([64], solver="sgd", learning_rate_init=args.lr, alpha=args.decay, momentum=0, random_state=0)
done, until = 0, args.epochs
if checkpoint.exists():
    saved = pickle.loads(checkpoint.read_bytes())
    done = saved["epoch"]
    until = saved["until"] if saved["trial"] == trial else done + args.epochs
    model.partial_fit(x_train[:200], y_train[:200], classes=np.arange(10))  # Makes the layers, to load into.
    model.coefs_, model.intercepts_ = saved["weights"]

for epoch in range(done + 1, until + 1):
    model.partial_fit(x_train, y_train, classes=np.arange(10))
    saved = {"trial": trial, "epoch": epoch, "until": until, "weights": (model.coefs_, model.intercepts_)}
    (draft := checkpoint.with_suffix(".new")).write_bytes(pickle.dumps(saved))
    draft.replace(checkpoint)
print(f"epoch={until} accuracy={model.score(x_valid, y_valid):.4f}")
