# The image of the operator and the webhook, with its tag or digest.
image: kubeferry:dev
imagePullPolicy: IfNotPresent
# Such as [{name: registry}]. The webhook needs them in its own namespace.
imagePullSecrets: []

crds:
  # Install and upgrade the CRDs. They are never deleted. One release in a cluster can have them.
  install: true

rbac:
  # Roles alone: in the release's namespace, watchNamespaces and argocdNamespace.
  namespaced: false
  # Lets the operator replicate Roles and RoleBindings, and so give anyone any right.
  replication: false

# Where cluster Secrets go by default. Empty is argocd, or with rbac.namespaced the release's namespace.
argocdNamespace: ""
# Work in these and the release's namespace. Empty is all, or with rbac.namespaced only the release's.
watchNamespaces: []
# Patterns for more namespaces whose resources may read and write anywhere.
trustedNamespaces: []
# The older tools whose annotations are obeyed: any of mittwald, kubed, reflector.
annotationDialects: []
# Marks this installation's outputs. Empty is the UID of kube-system, or with rbac.namespaced the release's namespace.
instanceID: ""
# More flags of kubeferry run, such as --log-format=json.
extraArgs: []

# One replica works, and the others stand by. Two or more are spread over nodes, and get a PodDisruptionBudget.
replicas: 1
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 512Mi}

serviceAccount:
  # For a cloud identity, such as eks.amazonaws.com/role-arn.
  annotations: {}

# The rest of the operator's pod. Azure's workload identity needs the label azure.workload.identity/use: "true".
podLabels: {}
podAnnotations: {}
env: []
volumes: []
volumeMounts: []
affinity: {}

# For the pods of both the operator and the webhook.
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
priorityClassName: ""
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

# Mounts ServiceAccountImports into pods. One release in a cluster can have it.
webhook:
  enabled: false
  # It can read every Secret of its namespace, so it gets one of its own.
  namespace: kubeferry-webhook
  createNamespace: true
  replicas: 2
  resources:
    requests: {cpu: 10m, memory: 48Mi}
    limits: {memory: 256Mi}

# These two need the Prometheus Operator's CRDs. The labels are for your Prometheus to select them by.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 1m
alerts:
  enabled: false
  labels: {}
