{{- if not .Values.rbac.namespaced }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeferry-owners
  labels: {{- include "kubeferry.labels" . | nindent 4 }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        kubeferry.dev/aggregate-to-owners: "true"
    - matchLabels:
        rbac.crossplane.io/aggregate-to-view: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubeferry-owners
  labels: {{- include "kubeferry.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubeferry-owners}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: kubeferry}

{{- $clusters := dict "apiGroups" (list "cluster.x-k8s.io" "provisioning.cattle.io") "resources" (list "clusters") "verbs" (list "get" "list" "watch") }}
{{- include "kubeferry.grant" (dict "root" . "name" "kubeferry-owners-cluster-api" "rules" (list $clusters)) }}
{{- end }}
