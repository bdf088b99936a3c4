name: example
objective: {metric: loss, goal: minimize}
parameters:
  x:      {type: float, min: -5, max: 5}
  layers: {type: int, min: 1, max: 4}
  option: {type: categorical, values: [null, true, 2, 0.5, text, [1, 2], {depth: 3}]}
algorithm: tpe
early_stopping: {name: threshold, settings: {max: 40}}
budget: {max_trials: 28}
