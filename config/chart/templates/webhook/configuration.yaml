{{- if .Values.webhook.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "kubeferry.webhook.clusterMetadata" . | nindent 2 }}
webhooks:
  - name: imports.kubeferry.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: {{ .Values.webhook.namespace | quote }}
        name: kubeferry-webhook
        path: /mount-imports
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    namespaceSelector:
      matchLabels:
        multicluster-service-account: enabled
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ .Values.webhook.namespace | quote }}]}
    matchConditions:
      - name: names-imports
        expression: >-
          has(object.metadata.annotations) &&
          'multicluster.admiralty.io/service-account-import.name' in object.metadata.annotations
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: 10
{{- end }}
