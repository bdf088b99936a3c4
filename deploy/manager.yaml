apiVersion: v1
kind: Service
metadata: {name: tunery-manager, namespace: tunery}
spec:
  selector: {app.kubernetes.io/name: tunery-manager}
  ports: [{name: grpc, port: 6789}, {name: http, port: 6790}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: tunery-manager, namespace: tunery}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tunery-manager}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tunery-manager}
    spec:
      serviceAccountName: tunery-manager
      enableServiceLinks: false
      securityContext:
        # The user is the image's, or on OpenShift the one that the cluster picks.
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          image: tunery
          args: [serve, --listen, "0.0.0.0:6789", --insecure, --wait, 9m, --config, /etc/tunery/config.yaml]
          env:
            - {name: TUNERY_HOME, value: /tmp/tunery}
            - {name: TUNERY_DB, value: "postgresql://tunery@tunery-database/tunery"}
            - name: PGPASSWORD
              valueFrom: {secretKeyRef: {name: tunery, key: database-password}}
            - name: TUNERY_TOKEN
              valueFrom: {secretKeyRef: {name: tunery, key: token}}
          ports: [{name: grpc, containerPort: 6789}, {name: http, containerPort: 6790}]
          readinessProbe: {grpc: {port: 6789}, periodSeconds: 2}
          startupProbe: {grpc: {port: 6789, service: liveness}, periodSeconds: 2, failureThreshold: 300}
          livenessProbe: {grpc: {port: 6789, service: liveness}, timeoutSeconds: 10, failureThreshold: 6}
          resources:
            requests: {cpu: 200m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/tunery}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: tunery-config}}
        - {name: scratch, emptyDir: {}}
