# Rights to cluster-scoped objects, which no Role can give.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - role.yaml
  - binding.yaml
