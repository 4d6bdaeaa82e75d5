# A Crossplane v2 kind, WorkloadCluster, whose AKS clusters register themselves. Nothing here names kubeferry: for
# a WorkloadCluster called demo in the namespace default, the provider writes the Secret default/demo-kubeconfig,
# which synchronizer.yaml registers as demo. The same works for any managed resource that writes a kubeconfig.
#
# Needs Crossplane 2 with function-go-templating and function-auto-ready, and
# provider-azure-containerservice 2 with a ClusterProviderConfig called default.
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: workloadclusters.platform.example.org
spec:
  scope: Namespaced
  group: platform.example.org
  names: {kind: WorkloadCluster, plural: workloadclusters}
  versions:
    - name: v1alpha1
      served: true
      referenceable: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                location: {type: string, default: West Europe}
                nodes: {type: integer, minimum: 1, default: 2}
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: aks-workload-cluster
spec:
  compositeTypeRef:
    apiVersion: platform.example.org/v1alpha1
    kind: WorkloadCluster
  mode: Pipeline
  pipeline:
    - step: compose
      functionRef:
        name: function-go-templating
      input:
        apiVersion: gotemplating.fn.crossplane.io/v1beta1
        kind: GoTemplate
        source: Inline
        inline:
          template: |
            {{- $cluster := .observed.composite.resource -}}
            apiVersion: azure.m.upbound.io/v1beta1
            kind: ResourceGroup
            metadata:
              annotations:
                gotemplating.fn.crossplane.io/composition-resource-name: group
            spec:
              forProvider:
                location: "{{ $cluster.spec.location }}"
            ---
            apiVersion: containerservice.azure.m.upbound.io/v1beta1
            kind: KubernetesCluster
            metadata:
              annotations:
                gotemplating.fn.crossplane.io/composition-resource-name: cluster
            spec:
              forProvider:
                location: "{{ $cluster.spec.location }}"
                resourceGroupNameSelector: {matchControllerRef: true}
                dnsPrefix: "{{ $cluster.metadata.name }}"
                identity: {type: SystemAssigned}
                defaultNodePool:
                  name: default
                  vmSize: Standard_D2s_v5
                  nodeCount: {{ $cluster.spec.nodes }}
              # This name gives the cluster its name in Argo CD.
              writeConnectionSecretToRef:
                name: "{{ $cluster.metadata.name }}-kubeconfig"
    - step: detect-readiness
      functionRef:
        name: function-auto-ready
