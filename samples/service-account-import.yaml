# Keeps a token of cluster2's account default/pod-lister in the Secret cluster2-default-pod-lister-token.
# It needs a link, with cluster1 the cluster that runs kubeferry:
#   kubeferry bootstrap --source-context cluster2 --target-context cluster1 --allow default=default/pod-lister
apiVersion: kubeferry.dev/v1alpha1
kind: ServiceAccountImport
metadata:
  name: cluster2-default-pod-lister
  namespace: default
spec:
  clusterName: cluster2
  namespace: default
  name: pod-lister
