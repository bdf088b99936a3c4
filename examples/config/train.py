"""Walks down a parabola, as its config file says."""

import sys

import yaml

with open(sys.argv[1]) as file:
    config = yaml.safe_load(file)

x, speed = 5.0, 0.0
for epoch in range(1, config["epochs"] + 1):
    speed = config["optimizer"]["momentum"] * speed - config["optimizer"]["lr"] * 2 * x
    x += speed
    print(f"epoch={epoch} loss={x * x}")
