name: lines
objective: {metric: loss, goal: minimize}
parameters:
  lr: {type: float, min: 1e-2, max: 2, scale: log}
early_stopping: median
budget: {max_trials: 8, parallel: 2}
run:
  command: [python, train.py, "--lr={{ lr }}"]
metrics: mlflow
