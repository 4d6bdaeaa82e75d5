# Pushes a ConfigMap to every namespace that has a label. The rule is in a trusted
# namespace; from any other, the receivers need the annotation kubeferry.dev/accept-from.
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
  labels: {needs-proxy: "true"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: proxy
  namespace: kubeferry-system
data:
  HTTPS_PROXY: http://proxy.example:3128
---
apiVersion: kubeferry.dev/v1alpha1
kind: ReplicationConfig
metadata:
  name: proxy
  namespace: kubeferry-system
spec:
  source: {kind: ConfigMap, name: proxy}
  targets:
    # Add clusters: {matchLabels: {env: prod}} to push to those clusters instead of this one.
    - namespaces:
        matchLabels: {needs-proxy: "true"}
  # If more deletions than this are due within ten minutes, they wait for approval.
  deletion: {limit: 10}
