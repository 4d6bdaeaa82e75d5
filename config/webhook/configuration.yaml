apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kubeferry-webhook
webhooks:
  - name: imports.kubeferry.dev
    admissionReviewVersions: [v1]
    # The webhook sets caBundle.
    clientConfig:
      service:
        namespace: kubeferry-webhook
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
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kubeferry-webhook]}
    # The API server decides this by itself, so other pods do not depend on the webhook.
    matchConditions:
      - name: names-imports
        expression: >-
          has(object.metadata.annotations) &&
          'multicluster.admiralty.io/service-account-import.name' in object.metadata.annotations
    failurePolicy: Fail
    # Containers that later webhooks add get the mounts too.
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: 10
