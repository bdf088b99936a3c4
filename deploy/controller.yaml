apiVersion: apps/v1
kind: Deployment
metadata: {name: tunery-controller, namespace: tunery}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: tunery-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tunery-controller}
    spec:
      serviceAccountName: tunery-controller
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: tunery
          args: [controller, --address, "tunery-manager:6789"]
          env:
            - name: TUNERY_TOKEN
              valueFrom: {secretKeyRef: {name: tunery, key: token}}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
