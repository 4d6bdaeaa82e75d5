{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: kubeferry-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubeferry.labels" . | nindent 4 }}
    app.kubernetes.io/component: operator
spec:
  clusterIP: None
  selector: {{- include "kubeferry.selector" "operator" | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: kubeferry
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge dict (.Values.serviceMonitor.labels | default dict) (include "kubeferry.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "kubeferry.selector" "operator" | nindent 6 }}
  endpoints:
    - {port: metrics, path: /metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
