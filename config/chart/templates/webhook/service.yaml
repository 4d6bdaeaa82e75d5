{{- if .Values.webhook.enabled }}
apiVersion: v1
kind: Service
metadata: {{- include "kubeferry.webhook.metadata" . | nindent 2 }}
spec:
  selector:
    app.kubernetes.io/name: kubeferry
    app.kubernetes.io/component: webhook
  ports:
    - {name: https, port: 443, targetPort: webhook}
{{- end }}
