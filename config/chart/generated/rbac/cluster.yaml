apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeferry-cluster
rules:
  # Selectors and the trust rules read namespaces; createNamespace makes them.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create]
  # Tells an uninstall, which keeps the outputs, from the deletion of one resource.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - secretsynchronizers.kubeferry.dev
      - replicationconfigs.kubeferry.dev
      - replicationsourceconfigs.kubeferry.dev
      - replicationtargetconfigs.kubeferry.dev
      - serviceaccountimports.kubeferry.dev
    verbs: [get]
