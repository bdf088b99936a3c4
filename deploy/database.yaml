apiVersion: v1
kind: Service
metadata: {name: tunery-database, namespace: tunery}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: tunery-database}
  ports: [{name: postgres, port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: tunery-database, namespace: tunery}
spec:
  serviceName: tunery-database
  selector:
    matchLabels: {app.kubernetes.io/name: tunery-database}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tunery-database}
    spec:
      serviceAccountName: tunery-database
      automountServiceAccountToken: false
      securityContext:
        # The image would start as root, and a new volume is root's. See `tunery-database` in rbac.yaml for OpenShift.
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: database
          image: postgres:15
          env:
            - {name: POSTGRES_USER, value: tunery}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: tunery, key: database-password}}
            # Below the volume's root, which may hold lost+found.
            - {name: PGDATA, value: /var/lib/postgresql/data/tunery}
          ports: [{name: postgres, containerPort: 5432}]
          readinessProbe:
            exec: {command: [pg_isready, --host=127.0.0.1, --username=tunery]}
            periodSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: data, mountPath: /var/lib/postgresql/data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: tunery-database, namespace: tunery}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: tunery-database}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: tunery-manager}
