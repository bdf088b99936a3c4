name: from-file
objective: {metric: loss, goal: minimize}
parameters:
  lr: {type: float, min: 1e-3, max: 1, scale: log}
early_stopping: median
budget: {max_trials: 12, parallel: 2}
run:
  command: [python, train.py, "--lr={{ lr }}", "--out={{ trial.output_dir }}"]
metrics: {source: file, path: metrics.csv}
