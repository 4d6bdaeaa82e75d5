# The CustomResourceDefinitions and the operator, with rights in every namespace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeferry-system
labels:
  - pairs:
      app.kubernetes.io/name: kubeferry
resources:
  - namespace.yaml
  - ../crd
  - ../operator
  - ../rbac/cluster
  - ../rbac/namespaced
  - ../rbac/owners
images:
  - name: kubeferry
    newName: kubeferry
    newTag: dev
