apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubeferry
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubeferry.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}

{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "get" "create" "update") }}
{{- include "kubeferry.grant" (dict "root" . "name" "kubeferry-leader-election" "namespace" .Release.Namespace "rules" (list $leases)) }}

{{- $rules := (.Files.Get "generated/rbac/namespaced.yaml" | fromYaml).rules }}
{{- if .Values.rbac.namespaced }}
{{- include "kubeferry.grant" (dict "root" . "name" "kubeferry" "namespace" .Release.Namespace "rules" $rules) }}
{{- /* Several installations may be granted one namespace, such as Argo CD's, so the name says whose the Role is. */}}
{{- range without (append (.Values.watchNamespaces | default list) .Values.argocdNamespace | compact | uniq) .Release.Namespace }}
{{- include "kubeferry.grant" (dict "root" $ "name" (print "kubeferry-" $.Release.Namespace) "namespace" . "rules" $rules) }}
{{- end }}
{{- else }}
{{- include "kubeferry.grant" (dict "root" . "name" "kubeferry" "rules" $rules) }}
{{- include "kubeferry.grant" (dict "root" . "name" "kubeferry-cluster" "rules" (.Files.Get "generated/rbac/cluster.yaml" | fromYaml).rules) }}
{{- end }}
