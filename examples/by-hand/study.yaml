name: oven
objective: {metric: yield, goal: maximize}
constraints: [{metric: cost, max: 50}]
parameters:
  heat:     {type: int, min: 60, max: 120, step: 5}
  minutes:  {type: float, min: 10, max: 90, step: 0.5}
  catalyst: {type: categorical, values: [nickel, copper, none]}
algorithm: {name: auto, seed: 1}
budget: {max_trials: 16}
