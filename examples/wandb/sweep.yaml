program: train.py
method: bayes
metric:
  name: val_loss
  goal: minimize
parameters:
  lr:
    distribution: log_uniform_values
    min: 1e-3
    max: 0.5
  momentum:
    values: [0, 0.5, 0.9]
early_terminate:
  type: hyperband
  min_iter: 3
run_cap: 12
