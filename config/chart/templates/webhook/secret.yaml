{{- if .Values.webhook.enabled }}
# No data here and no caBundle in the configuration: the webhook writes both, and an upgrade leaves them.
apiVersion: v1
kind: Secret
metadata: {{- include "kubeferry.webhook.metadata" . | nindent 2 }}
{{- end }}
