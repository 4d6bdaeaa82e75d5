{{- if and .Values.webhook.enabled .Values.webhook.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Values.webhook.namespace | quote }}
  labels: {{- include "kubeferry.webhook.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
{{- end }}
