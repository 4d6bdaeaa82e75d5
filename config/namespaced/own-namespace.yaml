- op: add
  path: /spec/template/spec/containers/0/env/-
  value:
    name: POD_NAMESPACE
    valueFrom:
      fieldRef: {fieldPath: metadata.namespace}
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: --watch-namespaces=$(POD_NAMESPACE)
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: --argocd-namespace=$(POD_NAMESPACE)
