# Shaped like a policy engine's chart, less its CRDs. Nothing listens at the webhook, so once it is in, no Policy can be made.
apiVersion: v1
kind: Namespace
metadata: {name: engine, labels: {app: engine}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: engine, namespace: engine}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: engine}
aggregationRule:
  clusterRoleSelectors: [{matchLabels: {part-of: engine}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "engine:policies", labels: {part-of: engine}}
rules:
  - {apiGroups: [engine.test], resources: ["*"], verbs: ["*"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: engine}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: engine}
subjects: [{kind: ServiceAccount, name: engine, namespace: engine}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: leases, namespace: engine}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: leases, namespace: engine}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: leases}
subjects: [{kind: ServiceAccount, name: engine, namespace: engine}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: engine, namespace: engine}
data: {mode: audit}
---
apiVersion: v1
kind: Service
metadata: {name: engine, namespace: engine}
spec:
  type: NodePort
  selector: {app: engine}
  ports: [{name: https, port: 443, targetPort: 9443}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: engine, namespace: engine}
spec:
  selector: {matchLabels: {app: engine}}
  template:
    metadata: {labels: {app: engine}}
    spec:
      serviceAccountName: engine
      containers:
        - name: engine
          image: engine:1
          env: [{name: MODE, value: audit}, {name: DEBUG, value: "1"}]
          resources: {requests: {cpu: 0.1}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, namespace: engine}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: migrate, image: "engine:1"}]
---
apiVersion: engine.test/v1
kind: Policy
metadata: {name: require-labels, namespace: engine}
spec: {action: Enforce}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: engine}
webhooks:
  - name: policies.engine.test
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig: {url: "https://$webhook/validate"}
    rules:
      - {apiGroups: [engine.test], apiVersions: [v1], resources: [policies], operations: [CREATE]}
