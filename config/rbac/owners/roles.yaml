# To add a kind, give get, list and watch on it in a ClusterRole with the first of these labels.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeferry-owners
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        kubeferry.dev/aggregate-to-owners: "true"
    # Crossplane keeps such a role for each provider and composite kind.
    - matchLabels:
        rbac.crossplane.io/aggregate-to-view: "true"
---
# Not aggregated: when a part and the whole are deleted together, Kubernetes may make the whole again.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeferry-owners-cluster-api
rules:
  - apiGroups: [cluster.x-k8s.io, provisioning.cattle.io]
    resources: [clusters]
    verbs: [get, list, watch]
