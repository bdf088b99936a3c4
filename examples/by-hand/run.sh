#!/bin/sh
# Two rounds of experiments. It writes the sheets to the current folder.
set -eu
here=$(dirname "$0")

tunery create "$here/study.yaml"
tunery suggest oven -n 8 --format csv > week-1.csv
python "$here/lab.py" week-1.csv
tunery complete oven --from week-1.csv

tunery update-trial oven 2 --parameter heat=73.4 --note "the thermostat drifted"
tunery abandon oven 8 --note "out of reagent"

tunery suggest oven -n 9 --format csv > week-2.csv
python "$here/lab.py" week-2.csv
tunery complete oven --from week-2.csv
tunery best oven
