# The synchronizer of synchronizer.yaml, which this replaces, with each cluster Secret also
# copied to the namespace of a second Argo CD. A copy holds the cluster's credential.
apiVersion: kubeferry.dev/v1alpha1
kind: SecretSynchronizer
metadata:
  name: clusters
  namespace: kubeferry-system
spec:
  source:
    namespaces:
      names: [default, crossplane-system, upbound-system]
  replicateTo:
    - namespace: argocd-apps
      createNamespace: true
  # If more deletions than this are due within ten minutes, they wait for approval.
  deletion: {limit: 10}
