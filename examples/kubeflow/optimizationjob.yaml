# An OptimizationJob, as Kubeflow Trainer itself takes it. With a `trainjob` worker in config.yaml:
#   tunery run optimizationjob.yaml
apiVersion: trainer.kubeflow.org/v1alpha1
kind: OptimizationJob
metadata:
  name: bowl
spec:
  objectives:
    - metric: val_loss
      direction: Minimize
  searchAlgorithm:
    random:
      seed: 7
  parameters:
    - name: learning_rate
      searchSpace:
        logUniform:
          min: "1e-4"
          max: "1"
    - name: layers
      searchSpace:
        uniform:
          min: "1"
          max: "6"
          type: Int
    - name: dropout
      searchSpace:
        categorical:
          choices: ["0.10", "0.50"]
  numTrials: 12
  parallelTrials: 2
  trainJobTemplate:
    spec:
      runtimeRef:
        kind: ClusterTrainingRuntime
        name: torch-distributed
      trainer:
        image: busybox:1.37
        command:
          - awk
          - |
            BEGIN {
              rate = ENVIRON["KUBEFLOW_TRAINER_OPT_learning_rate"]
              layers = ENVIRON["KUBEFLOW_TRAINER_OPT_layers"]
              print "training with a dropout of " ARGV[1]
              print "val_loss=" (0.01 / rate + rate / 0.01 + (layers - 3) * (layers - 3) + ARGV[1])
            }
          - $(KUBEFLOW_TRAINER_OPT_dropout)
