{{- if .Values.alerts.enabled }}
{{- $operator := printf `job="kubeferry-metrics", namespace=%q` .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kubeferry
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge dict (.Values.alerts.labels | default dict) (include "kubeferry.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  groups:
    - name: kubeferry
      rules: {{- .Files.Get "alert-rules.yaml" | replace "OPERATOR" $operator | nindent 8 }}
{{- end }}
