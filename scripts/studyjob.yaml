# The part of deploy/crd.yaml that does not come from the proto. schemas.py fills in `spec`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: studyjobs.tunery.dev}
spec:
  group: tunery.dev
  scope: Namespaced
  names: {kind: StudyJob, plural: studyjobs, singular: studyjob, shortNames: [sj]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - name: State
          type: string
          jsonPath: .status.conditions[?(@.status=="True")].type
        - {name: Trials, type: integer, jsonPath: .status.trials.total}
        - {name: Running, type: integer, jsonPath: .status.trials.running}
        - {name: Succeeded, type: integer, jsonPath: .status.trials.succeeded}
        - {name: Failed, type: integer, jsonPath: .status.trials.failed}
        - {name: Best, type: string, jsonPath: .status.bestTrial.result}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - name: Message
          type: string
          priority: 1
          jsonPath: .status.conditions[?(@.message!="")].message
      schema:
        openAPIV3Schema:
          description: Runs a tunery study. Deleting it stops the study's jobs, and keeps its results.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec: {}
            status:
              description: How far the study has come.
              type: object
              properties:
                observedGeneration: {description: The generation that this status is about., type: integer}
                study: {description: The study's name in the manager., type: string}
                studyUID: {description: Tells the study from another of the same name., type: string}
                conditions:
                  description: Running, Suspended, Succeeded, Failed and Accepted.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
                trials:
                  description: How many trials there are in each state, in `total` and, of the stopped ones, `abandoned`.
                  type: object
                  additionalProperties: {type: integer}
                bestTrial:
                  description: The best so far. With several objectives, the best on the first.
                  type: object
                  properties:
                    number: {type: integer}
                    result: {description: "Its objectives, rounded for reading.", type: string}
                    parameters: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    metrics: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    seed: {type: integer}
                    estimate: {type: object, x-kubernetes-preserve-unknown-fields: true}
