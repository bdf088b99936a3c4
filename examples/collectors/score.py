"""Scores the model in the folder that it is given, on points that the training has not seen."""

import json
import sys
from pathlib import Path

model = json.loads(Path(sys.argv[1], "model.json").read_text())
error = sum(abs(model["slope"] * x - 3 * x) for x in (1.5, 2.5)) / 2
print(f"epoch={model['epoch']} error={error}")
