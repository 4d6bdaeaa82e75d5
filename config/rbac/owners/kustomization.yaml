# The right to read the owners of kubeconfig Secrets, for their labels.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - roles.yaml
  - binding.yaml
