{{- if .Values.webhook.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "kubeferry.webhook.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.webhook.replicas }}
  selector:
    matchLabels: {{- include "kubeferry.selector" "webhook" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "kubeferry.selector" "webhook" | nindent 8 }}
    spec:
      serviceAccountName: kubeferry-webhook
      {{- include "kubeferry.pod" . | nindent 6 }}
      {{- include "kubeferry.spread" "webhook" | nindent 6 }}
      containers:
        - name: kubeferry
          {{- include "kubeferry.container" . | nindent 10 }}
          args:
            - webhook
            - --namespace=$(POD_NAMESPACE)
            - --cert-dir=/var/run/secrets/kubeferry.dev/webhook
            - --bind-address=:9443
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: CONTAINER_MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          volumeMounts:
            - {name: certificate, mountPath: /var/run/secrets/kubeferry.dev/webhook, readOnly: true}
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- with .Values.webhook.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
      volumes:
        - name: certificate
          secret:
            secretName: kubeferry-webhook
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "kubeferry.webhook.metadata" . | nindent 2 }}
spec: {{- include "kubeferry.budget" "webhook" | nindent 2 }}
{{- end }}
