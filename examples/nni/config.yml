# An NNI experiment, as NNI would read it. Run it with: tunery run examples/nni/config.yml
experimentName: nni-descent
searchSpaceFile: search_space.json
trialCommand: python3 train.py
trialConcurrency: 2
maxTrialNumber: 12
tuner:
  name: TPE
  classArgs:
    optimize_mode: minimize
    seed: 1
assessor:
  name: Medianstop
  classArgs:
    optimize_mode: minimize
    start_step: 3
trainingService:
  platform: local
