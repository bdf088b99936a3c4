apiVersion: v1
kind: ServiceAccount
metadata: {name: tunery-manager, namespace: tunery}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: tunery-controller, namespace: tunery}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: tunery-database, namespace: tunery}
---
# Lets PostgreSQL keep its own user id on OpenShift, with all else as in `restricted-v2`. Elsewhere it has no effect.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: tunery-database, namespace: tunery}
rules:
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [nonroot-v2], verbs: [use]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tunery-database, namespace: tunery}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tunery-database}
subjects: [{kind: ServiceAccount, name: tunery-database, namespace: tunery}]
---
# What the manager needs in a namespace where trials run. It is bound in each of those, and nowhere else.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tunery-trials}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  # Only for `tunery fetch`.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  # Only for `tunery tensorboard --on`.
  - {apiGroups: [apps], resources: [deployments], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tunery-trials, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tunery-trials}
subjects: [{kind: ServiceAccount, name: tunery-manager, namespace: tunery}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tunery-controller}
rules:
  - {apiGroups: [tunery.dev], resources: [studyjobs], verbs: [get, list, watch]}
  - {apiGroups: [tunery.dev], resources: [studyjobs/status], verbs: [update]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tunery-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tunery-controller}
subjects: [{kind: ServiceAccount, name: tunery-controller, namespace: tunery}]
---
# Whoever may edit a namespace may run StudyJobs in it. It can also be bound by itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tunery-studyjob-editor
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - {apiGroups: [tunery.dev], resources: [studyjobs], verbs: [create, get, list, watch, update, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tunery-studyjob-viewer
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - {apiGroups: [tunery.dev], resources: [studyjobs], verbs: [get, list, watch]}
