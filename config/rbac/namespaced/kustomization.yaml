# Rights to namespaced objects, given in every namespace. The same rules work in a Role.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - role.yaml
  - binding.yaml
