# Registers every kubeconfig Secret in these namespaces with the Argo CD in the namespace argocd.
# The namespaces need not exist. Whoever can write a Secret in one of them can register a cluster.
apiVersion: kubeferry.dev/v1alpha1
kind: SecretSynchronizer
metadata:
  name: clusters
  namespace: kubeferry-system
spec:
  source:
    namespaces:
      names: [default, crossplane-system, upbound-system]
  # If more deletions than this are due within ten minutes, they wait for approval.
  deletion: {limit: 10}
