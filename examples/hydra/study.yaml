name: hydra
objective: {metric: loss, goal: minimize}
parameters:
  optimizer: {type: categorical, values: [plain, heavy]}    # a config group
  optimizer.lr: {type: float, min: 1e-3, max: 1, scale: log}
early_stopping: auto
budget: {max_trials: 12, parallel: 2}
run:
  command: [python, train.py, "{{ trial.overrides }}", "hydra.run.dir='{{ trial.output_dir }}'"]
