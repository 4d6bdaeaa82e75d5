# The annotations of three older tools. The operator needs --annotations=mittwald,kubed,reflector.
apiVersion: v1
kind: Namespace
metadata:
  name: shared
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-c
  labels: {needs-settings: "true"}
  annotations:
    # shared is not a trusted namespace, so it may push only where it is accepted.
    kubeferry.dev/accept-from: shared
---
# mittwald's kubernetes-replicator: pushed by name.
apiVersion: v1
kind: Secret
metadata:
  name: api-key
  namespace: shared
  annotations:
    replicator.v1.mittwald.de/replicate-to: team-c
stringData:
  key: change-me
---
# kubed: pushed by label.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: shared
  annotations:
    kubed.appscode.com/sync: needs-settings=true
data:
  region: eu-west
---
# reflector: granted, and pulled into a placeholder.
apiVersion: v1
kind: Secret
metadata:
  name: licence
  namespace: shared
  annotations:
    reflector.v1.k8s.emberstack.com/reflection-allowed: "true"
    reflector.v1.k8s.emberstack.com/reflection-allowed-namespaces: team-.*
stringData:
  licence: change-me
---
apiVersion: v1
kind: Secret
metadata:
  name: licence
  namespace: team-c
  annotations:
    reflector.v1.k8s.emberstack.com/reflects: shared/licence
