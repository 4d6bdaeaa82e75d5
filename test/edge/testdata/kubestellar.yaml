# In the form of the KubeStellar syncer's own examples: the CRD goes by its name on the edge, and one entry has no namespace.
apiVersion: edge.kubestellar.io/v2alpha1
kind: EdgeSyncConfig
metadata:
  name: wec1
spec:
  downSyncedResources:
  - kind: Namespace
    name: wec1
    version: v1
  - kind: ConfigMap
    name: settings
    namespace: wec1
    version: v1
  - group: apiextensions.k8s.io
    kind: CustomResourceDefinition
    name: policyreports.wgpolicyk8s.io
    version: v1
  - kind: ConfigMap
    name: wec1-test
    version: v1
  upSyncedResources:
  - group: wgpolicyk8s.io
    kind: PolicyReport
    name: pol-labels
    namespace: wec1
    version: v1alpha2
  conversions:
  - upstream:
      group: apiextensions.k8s.io
      kind: CustomResourceDefinition
      name: policyreports.wgpolicyk8s.io.denatured
      version: v1
    downstream:
      group: apiextensions.k8s.io
      kind: CustomResourceDefinition
      name: policyreports.wgpolicyk8s.io
      version: v1
