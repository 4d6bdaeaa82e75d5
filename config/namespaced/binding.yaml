apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubeferry
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kubeferry
subjects:
  - kind: ServiceAccount
    name: kubeferry
