name: from-tensorboard
objective: {metric: train/loss, goal: minimize}
parameters:
  lr: {type: float, min: 1e-3, max: 1, scale: log}
early_stopping: median
budget: {max_trials: 12, parallel: 2}
run:
  command: [python, train.py, "--lr={{ lr }}", "--out={{ trial.output_dir }}", --tensorboard]
metrics: tensorboard
