apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubeferry-leader-election
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubeferry-leader-election
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kubeferry-leader-election
subjects:
  - kind: ServiceAccount
    name: kubeferry
