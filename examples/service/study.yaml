# Needs `python server.py` to be running.
name: outside
objective: {metric: loss, goal: minimize}
parameters:
  x: {type: float, min: -5, max: 5}
  n: {type: int, min: 1, max: 10}
algorithm: {service: "127.0.0.1:7000", settings: {stride: 0.15}}
budget: {max_trials: 30}
run:
  command: [awk, -v, "x={{ x }}", -v, "n={{ n }}", 'BEGIN { print "loss=" (x - 1) ^ 2 + (n - 3) ^ 2 }']
