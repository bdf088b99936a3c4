"""Fits the slope of a line by gradient descent. It is written for NNI, and knows nothing of tunery."""

import nni
from nni.utils import merge_parameter

POINTS = [(x / 10, 3 * x / 10) for x in range(-10, 11)]

defaults = {"lr": 0.1, "start": 0.0, "optimizer": {"_name": "plain"}}
settings = merge_parameter(defaults, nni.get_next_parameter())
optimizer = settings["optimizer"]
beta = optimizer["beta"] if optimizer["_name"] == "momentum" else 0

slope, velocity = settings["start"], 0.0
for _ in range(10):
    velocity = beta * velocity + sum(2 * (slope * x - y) * x for x, y in POINTS) / len(POINTS)
    slope -= settings["lr"] * velocity
    loss = sum((slope * x - y) ** 2 for x, y in POINTS) / len(POINTS)
    nni.report_intermediate_result(loss)
nni.report_final_result({"default": loss, "slope": slope})
