"""Fits a line by gradient descent. It prints nothing, and keeps its curve and its model in a folder."""

import argparse
import csv
import json
import time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, required=True)
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--tensorboard", action="store_true")
options = parser.parse_args()

if options.tensorboard:
    from tensorboard.summary import Writer

    events = Writer(str(options.out / "train"))

slope, points = 0.0, [(x / 10, 3 * x / 10) for x in range(10)]
with open(options.out / "metrics.csv", "w", newline="", buffering=1) as file:
    table = csv.writer(file)
    table.writerow(["epoch", "loss"])
    for epoch in range(1, 21):
        slope -= options.lr * sum(2 * (slope * x - y) * x for x, y in points) / len(points)
        loss = sum((slope * x - y) ** 2 for x, y in points) / len(points)
        table.writerow([epoch, loss])
        if options.tensorboard:
            events.add_scalar("loss", loss, epoch)
            events.flush()
        (options.out / "model.new").write_text(json.dumps({"slope": slope, "epoch": epoch}))
        (options.out / "model.new").replace(options.out / "model.json")
        time.sleep(0.1)
