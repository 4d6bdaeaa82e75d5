# What an edge agent does. The hub stands in for the edge too, so conversions give the downsynced objects other names.
apiVersion: v1
kind: Namespace
metadata: {name: store, labels: {scenario: "true"}}
---
apiVersion: v1
kind: Namespace
metadata: {name: edge-store, labels: {scenario: "true"}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: prices, namespace: store, labels: {season: winter}}
data: {tea: "3"}
---
apiVersion: v1
kind: Secret
metadata: {name: till, namespace: store}
stringData: {pin: dummy-pin}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: sales, namespace: store}
data: {tea: "12"}
---
apiVersion: kubeferry.dev/v1alpha1
kind: EdgeSyncConfig
metadata: {name: store}
spec:
  downSyncedResources:
    - {version: v1, kind: ConfigMap, namespace: store, name: prices}
    - {version: v1, kind: Secret, namespace: store, name: till, prune: false}
  upSyncedResources:
    - {version: v1, kind: ConfigMap, namespace: store, name: sales}
  upSyncNamespace: edge-store
  conversions:
    - upstream: {kind: ConfigMap, name: prices}
      downstream: {kind: ConfigMap, name: prices-on-edge}
    - upstream: {kind: Secret, name: till}
      downstream: {kind: Secret, name: till-on-edge}
  deletion: {limit: 20}
