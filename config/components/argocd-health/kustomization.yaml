# Adds health checks for kubeferry's kinds to Argo CD. It belongs in the
# kustomization that installs Argo CD, because it patches the ConfigMap argocd-cm.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: argocd-cm.yaml
    target: {kind: ConfigMap, name: argocd-cm}
