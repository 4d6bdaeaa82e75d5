{{- if .Values.webhook.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "kubeferry.webhook.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "kubeferry.webhook.clusterMetadata" . | nindent 2 }}
rules:
  - apiGroups: [kubeferry.dev]
    resources: [serviceaccountimports]
    verbs: [get]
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
metadata: {{- include "kubeferry.webhook.clusterMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kubeferry-webhook
subjects:
  - kind: ServiceAccount
    namespace: {{ .Values.webhook.namespace | quote }}
    name: kubeferry-webhook
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "kubeferry.webhook.metadata" . | nindent 2 }}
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
metadata: {{- include "kubeferry.webhook.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kubeferry-webhook
subjects:
  - kind: ServiceAccount
    namespace: {{ .Values.webhook.namespace | quote }}
    name: kubeferry-webhook
{{- end }}
