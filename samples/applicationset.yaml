# Deploys one folder of a Git repository to every registered cluster, and again to a recreated one.
#
# Needs Argo CD in the namespace argocd. Set repoURL and path to your own.
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: baseline
  namespace: argocd
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
    - clusters:
        # Leaves out Argo CD's own cluster, which has no Secret.
        selector:
          matchLabels:
            argocd.argoproj.io/secret-type: cluster
  syncPolicy:
    # Without this, a cluster that stops matching the selector, even for a moment, loses its workloads.
    preserveResourcesOnDeletion: true
  template:
    metadata:
      name: "baseline-{{ .nameNormalized }}"
    spec:
      project: default
      source:
        repoURL: https://git.example.org/platform.git
        targetRevision: HEAD
        path: baseline
      destination:
        server: "{{ .server }}"
        namespace: default
      syncPolicy:
        automated:
          # With selfHeal, the default onRecreate: Refresh is enough to fill a recreated cluster.
          selfHeal: true
