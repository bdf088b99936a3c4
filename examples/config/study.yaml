name: from-config
objective: {metric: loss, goal: minimize}
parameters:
  optimizer.lr: {type: float, min: 1e-5, max: 1, scale: log}
  optimizer.momentum: {type: float, min: 0, max: 0.9}
budget: {max_trials: 12, parallel: 2}
run:
  config: train.yaml
  command: [python, train.py, "{{ trial.config }}"]
