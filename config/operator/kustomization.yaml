# What every installation has in its own namespace. It needs rights from ../rbac.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - service-account.yaml
  - leader-election.yaml
  - deployment.yaml
