# The webhook that mounts imports into pods. It shares no object with the
# operator, so either can be installed or deleted without the other.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeferry-webhook
labels:
  - pairs:
      app.kubernetes.io/name: kubeferry
      app.kubernetes.io/component: webhook
resources:
  - namespace.yaml
  - rbac.yaml
  - secret.yaml
  - deployment.yaml
  - service.yaml
  - configuration.yaml
images:
  - name: kubeferry
    newName: kubeferry
    newTag: dev
