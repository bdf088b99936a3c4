# A Katib Experiment, as Katib itself takes it. With a Kubernetes worker in config.yaml:
#   tunery run experiment.yaml
apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata:
  name: parabola
  namespace: kubeflow
spec:
  objective:
    type: minimize
    objectiveMetricName: loss
  algorithm:
    algorithmName: tpe
    algorithmSettings:
      - name: random_state
        value: "7"
  parallelTrialCount: 3
  maxTrialCount: 12
  maxFailedTrialCount: 3
  parameters:
    - name: x
      parameterType: double
      feasibleSpace:
        min: "-2"
        max: "4"
        step: "0.25"
    - name: penalty
      parameterType: categorical
      feasibleSpace:
        list: ["0", "0.50", "2"]
  metricsCollectorSpec:
    collector:
      kind: File
    source:
      fileSystemPath:
        kind: File
        path: /var/log/katib/metrics.log
      filter:
        metricsFormat:
          - '\[(\w+) is (\S+)\]'
  trialTemplate:
    primaryContainerName: training
    trialParameters:
      - name: position
        reference: x
      - name: penalty
        reference: penalty
      - name: trialName
        reference: ${trialSpec.Name}
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: training
                image: busybox:1.37
                command:
                  - sh
                  - -c
                  - |
                    echo "${trialParameters.trialName} has the penalty ${trialParameters.penalty}"
                    # The loss is lowest in the second epoch, which Katib takes for the result.
                    awk -v x=${trialParameters.position} -v p=${trialParameters.penalty} 'BEGIN {
                      for (e = 1; e <= 3; e++) {{ print "[loss is " (x - 1) * (x - 1) + p + (e != 2) "]" }}
                    }' > /var/log/katib/metrics.log
