apiVersion: v2
name: kubeferry
description: Turns kubeconfig Secrets into Argo CD clusters, and copies Secrets across namespaces and those clusters
type: application
# make dist sets both versions in the packaged chart.
version: 0.0.0
appVersion: dev
keywords: [argocd, cluster-api, crossplane, kubeconfig, replication]
