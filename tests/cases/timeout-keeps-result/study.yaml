name: timeout-keeps-result
objective: {metric: "loss", goal: minimize, use: best}
parameters:
  x: {type: float, min: 0, max: 1}
algorithm: random
budget: {max_trials: 2, parallel: 2}
run:
  command: "echo epoch=1 loss=0.$TUNERY_TRIAL; sleep 60"
  timeout: 2s
  on_timeout: stop
