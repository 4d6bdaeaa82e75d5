# The operator with Roles alone, in whichever namespace it is applied to:
#   kubectl apply -k config/namespaced -n NAMESPACE
# The cluster needs config/crd first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: kubeferry
resources:
  - ../operator
  - role
  - binding.yaml
patches:
  - target: {kind: Deployment, name: kubeferry}
    path: own-namespace.yaml
images:
  - name: kubeferry
    newName: kubeferry
    newTag: dev
