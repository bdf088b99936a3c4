apiVersion: v1
kind: Namespace
metadata:
  name: tunery
  labels: {pod-security.kubernetes.io/enforce: restricted}
