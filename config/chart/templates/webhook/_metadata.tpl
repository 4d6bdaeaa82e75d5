{{- define "kubeferry.webhook.labels" -}}
{{ include "kubeferry.labels" . }}
app.kubernetes.io/component: webhook
{{- end }}

{{- define "kubeferry.webhook.clusterMetadata" -}}
name: kubeferry-webhook
labels: {{- include "kubeferry.webhook.labels" . | nindent 2 }}
{{- end }}

{{- define "kubeferry.webhook.metadata" -}}
{{ include "kubeferry.webhook.clusterMetadata" . }}
namespace: {{ .Values.webhook.namespace | quote }}
{{- end }}
