# Finds the bottom of a bowl. It needs no image of yours: BusyBox's awk plays the training program.
apiVersion: tunery.dev/v1
kind: StudyJob
metadata:
  name: bowl
spec:
  objective: {metric: loss, goal: minimize}
  parameters:
    a: {type: float, min: -5, max: 5}
    b: {type: int, min: 0, max: 10}
  budget: {max_trials: 12, parallel: 3}
  run:
    image: busybox:1.37
    command:
      - awk
      - -va={{ a }}
      - -vb={{ b }}
      - 'BEGIN { print "loss=" (a - 1) * (a - 1) + (b - 3) * (b - 3) }'
