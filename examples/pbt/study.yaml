name: pbt
objective: {metric: accuracy, goal: maximize}
parameters:
  lr:    {type: float, min: 1e-4, max: 1, scale: log}
  decay: {type: float, min: 1e-6, max: 1e-1, scale: log}
algorithm: {name: pbt, seed: 1, settings: {population: 4}}
budget: {max_trials: 20, parallel: 2}   # five rounds of four members
run:
  command: [python, train.py, "{{ trial.args }}"]
  env: {OMP_NUM_THREADS: "1"}
