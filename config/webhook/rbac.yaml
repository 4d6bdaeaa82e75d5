apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubeferry-webhook
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeferry-webhook
rules:
  - apiGroups: [kubeferry.dev]
    resources: [serviceaccountimports]
    verbs: [get]
  # The certificate rotator watches whole kinds, so its reads cannot be limited by name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [kubeferry-webhook]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubeferry-webhook
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kubeferry-webhook
subjects:
  - kind: ServiceAccount
    name: kubeferry-webhook
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubeferry-webhook
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [kubeferry-webhook]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubeferry-webhook
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kubeferry-webhook
subjects:
  - kind: ServiceAccount
    name: kubeferry-webhook
