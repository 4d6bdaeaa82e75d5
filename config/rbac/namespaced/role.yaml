apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeferry
rules:
  - apiGroups: [kubeferry.dev]
    resources: [secretsynchronizers]
    verbs: [get, list, watch]
  - apiGroups: [kubeferry.dev]
    resources: [secretsynchronizers/status]
    verbs: [update, patch]
  # Sources, cluster Secrets and their copies.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  # The settings that kubeferry explain reads.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, update]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # onRecreate refreshes or syncs the Applications of a recreated cluster.
  - apiGroups: [argoproj.io]
    resources: [applications]
    verbs: [list, patch]
