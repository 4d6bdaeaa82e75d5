# Crossplane kinds that need no provider. Each takes the kubeconfig of a cluster that
# the test has started in spec.kubeconfig, and has Crossplane write it to a Secret.
apiVersion: apiextensions.crossplane.io/v1
kind: CompositeResourceDefinition
metadata: {name: legacyclusters.test.example.org}
spec:
  group: test.example.org
  names: {kind: LegacyCluster, plural: legacyclusters}
  claimNames: {kind: ClusterClaim, plural: clusterclaims}
  defaultCompositionRef: {name: connection-details}
  versions:
    - name: v1
      served: true
      referenceable: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                kubeconfig: {type: string}
---
# Crossplane writes a connection Secret, named after the composite's UID unless the composite names it.
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata: {name: connection-details}
spec:
  compositeTypeRef: {apiVersion: test.example.org/v1, kind: LegacyCluster}
  writeConnectionSecretsToNamespace: crossplane-system
  mode: Pipeline
  pipeline:
    - step: compose
      functionRef: {name: function-go-templating}
      input:
        apiVersion: gotemplating.fn.crossplane.io/v1beta1
        kind: GoTemplate
        source: Inline
        inline:
          template: |
            apiVersion: meta.gotemplating.fn.crossplane.io/v1alpha1
            kind: CompositeConnectionDetails
            data:
              kubeconfig: {{ b64enc .observed.composite.resource.spec.kubeconfig }}
---
# Crossplane writes a connection Secret with no keys.
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata: {name: bucket}
spec:
  compositeTypeRef: {apiVersion: test.example.org/v1, kind: LegacyCluster}
  writeConnectionSecretsToNamespace: crossplane-system
  mode: Pipeline
  pipeline:
    - step: compose
      functionRef: {name: function-go-templating}
      input:
        apiVersion: gotemplating.fn.crossplane.io/v1beta1
        kind: GoTemplate
        source: Inline
        inline:
          template: |
            apiVersion: meta.gotemplating.fn.crossplane.io/v1alpha1
            kind: CompositeConnectionDetails
            data: {}
---
# Only the inner composite has a connection Secret.
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata: {name: nested}
spec:
  compositeTypeRef: {apiVersion: test.example.org/v1, kind: LegacyCluster}
  mode: Pipeline
  pipeline:
    - step: compose
      functionRef: {name: function-go-templating}
      input:
        apiVersion: gotemplating.fn.crossplane.io/v1beta1
        kind: GoTemplate
        source: Inline
        inline:
          template: |
            apiVersion: test.example.org/v1
            kind: LegacyCluster
            metadata:
              annotations:
                gotemplating.fn.crossplane.io/composition-resource-name: inner
            spec:
              kubeconfig: {{ printf "%q" .observed.composite.resource.spec.kubeconfig }}
---
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata: {name: namespacedclusters.test.example.org}
spec:
  group: test.example.org
  names: {kind: NamespacedCluster, plural: namespacedclusters}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      referenceable: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                kubeconfig: {type: string}
---
# A v2 composite has no connection Secret, and composes an ordinary one.
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata: {name: composed-secret}
spec:
  compositeTypeRef: {apiVersion: test.example.org/v1, kind: NamespacedCluster}
  mode: Pipeline
  pipeline:
    - step: compose
      functionRef: {name: function-go-templating}
      input:
        apiVersion: gotemplating.fn.crossplane.io/v1beta1
        kind: GoTemplate
        source: Inline
        inline:
          template: |
            apiVersion: v1
            kind: Secret
            metadata:
              name: {{ .observed.composite.resource.metadata.name }}-kubeconfig
              annotations:
                gotemplating.fn.crossplane.io/composition-resource-name: kubeconfig
            data:
              kubeconfig: {{ b64enc .observed.composite.resource.spec.kubeconfig }}
