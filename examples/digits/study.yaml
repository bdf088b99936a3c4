name: digits
objective: {metric: accuracy, goal: maximize}
parameters:
  lr:        {type: float, min: 1e-5, max: 1e-1, scale: log}
  layers:    {type: int, min: 1, max: 3}
  width:     {type: int, min: 16, max: 256, scale: log}
  batch:     {type: discrete, values: [16, 32, 64]}
  optimizer: {type: categorical, values: [sgd, adam]}
  momentum:  {type: float, min: 0, max: 0.99, when: {optimizer: [sgd]}}
algorithm: {name: auto, seed: 1}
early_stopping: auto
budget: {max_trials: 24, parallel: 2}
run:
  command: [python, train.py, "{{ trial.args }}"]
  env: {OMP_NUM_THREADS: "1"}
