# A kind, WorkloadCluster, whose clusters register themselves. Nothing here names kubeferry: for a
# WorkloadCluster called demo-cluster, the provider writes the Secret
# crossplane-system/kubeconfig-demo-cluster, which synchronizer.yaml registers as demo-cluster.
#
# Needs Crossplane with function-patch-and-transform, and provider-civo with a ProviderConfig called default.
# That provider does not overwrite the Secret, so delete it when you recreate a cluster.
apiVersion: apiextensions.crossplane.io/v1
kind: CompositeResourceDefinition
metadata:
  name: workloadclusters.platform.example.org
spec:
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
                nodes: {type: integer, minimum: 1, default: 2}
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: civo-workload-cluster
spec:
  compositeTypeRef:
    apiVersion: platform.example.org/v1alpha1
    kind: WorkloadCluster
  mode: Pipeline
  pipeline:
    - step: compose
      functionRef:
        name: function-patch-and-transform
      input:
        apiVersion: pt.fn.crossplane.io/v1beta1
        kind: Resources
        resources:
          - name: cluster
            base:
              apiVersion: cluster.civo.crossplane.io/v1alpha1
              kind: CivoKubernetes
              spec:
                pools:
                  - {id: workers, size: g4s.kube.small, count: 2}
                connectionDetails:
                  connectionSecretNamePrefix: kubeconfig
                  connectionSecretNamespace: crossplane-system
            patches:
              - type: FromCompositeFieldPath
                fromFieldPath: metadata.name
                toFieldPath: metadata.name
              - type: FromCompositeFieldPath
                fromFieldPath: metadata.name
                toFieldPath: spec.name
              - type: FromCompositeFieldPath
                fromFieldPath: spec.nodes
                toFieldPath: spec.pools[0].count
