# The manager's config file. It has no `local` worker, so no trial runs in the manager's Pod.
workers:
  cluster:
    kind: kubernetes
    namespace: default
    allow:
      # Each further namespace also needs a RoleBinding like `tunery-trials` in rbac.yaml.
      namespaces: []
      kinds: [Job.batch]
