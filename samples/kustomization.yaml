# Works on any cluster that has config/default. The other files here need more, and each says what.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - synchronizer.yaml
