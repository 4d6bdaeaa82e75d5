# What the edge shop-1 pulls from this server, and what it reports back. Apply it upstream, and then run
#   kubeferry edge-sync shop-1 --syncer-image "$IMAGE" -o shop-1.yaml
apiVersion: kubeferry.dev/v1alpha1
kind: EdgeSyncConfig
metadata:
  name: shop-1
spec:
  downSyncedResources:
    - {version: v1, kind: Namespace, name: shop}
    - {version: v1, kind: ConfigMap, namespace: shop, name: "*"}
    - {group: apps, version: v1, kind: Deployment, namespace: shop, matchLabels: {tier: edge}}
  upSyncedResources:
    - {group: wgpolicyk8s.io, version: v1alpha2, kind: PolicyReport, namespace: "*", name: "*"}
  upSyncNamespace: edge-shop-1
  # If more deletions than this are due within ten minutes, they wait for approval.
  deletion: {limit: 10}
