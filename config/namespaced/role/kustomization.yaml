# The operator's rules as a Role, bound to no one. Each namespace that it works in needs one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../rbac/namespaced
patches:
  - target: {kind: ClusterRole, name: kubeferry}
    options: {allowKindChange: true}
    patch: |-
      - {op: replace, path: /kind, value: Role}
  - patch: |-
      $patch: delete
      apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      metadata:
        name: kubeferry
