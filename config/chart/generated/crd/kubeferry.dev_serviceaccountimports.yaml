---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: serviceaccountimports.kubeferry.dev
spec:
  group: kubeferry.dev
  names:
    categories:
    - kubeferry
    kind: ServiceAccountImport
    listKind: ServiceAccountImportList
    plural: serviceaccountimports
    singular: serviceaccountimport
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .spec.name
      name: Account
      type: string
    - jsonPath: .status.expirationTime
      name: Expires
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ServiceAccountImport keeps a token for a service account of a
          registered cluster in the Secret <name>-token.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ServiceAccountImportSpec names the account, and the token
              to ask for.
            properties:
              audiences:
                description: audiences are the token's audiences. The default is the
                  cluster's API server.
                items:
                  maxLength: 512
                  minLength: 1
                  type: string
                maxItems: 16
                type: array
              clusterName:
                description: clusterName is the name of the registered cluster that
                  has the account.
                maxLength: 253
                minLength: 1
                type: string
              lifetime:
                description: |-
                  lifetime is the lifetime to request for each token. A token is renewed halfway through the lifetime that the cluster grants. The default is 12h.
                  A namespace that is not trusted gets 24h at most.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 10m to 876000h
                  rule: duration(self) >= duration('10m') && duration(self) <= duration('876000h')
              name:
                description: name is the account's name.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              namespace:
                description: namespace is the account's namespace in that cluster.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              suspend:
                description: suspend stops renewing. The token stays until it expires,
                  or the permission to import it is revoked.
                type: boolean
            required:
            - clusterName
            - name
            - namespace
            type: object
          status:
            default:
              observedGeneration: -1
            description: ServiceAccountImportStatus says where the token is, and how
              long it lasts.
            properties:
              conditions:
                description: conditions has Ready, and also Stalled while the reason
                  of Ready is InvalidSpec.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              expirationTime:
                description: expirationTime is when that token expires.
                format: date-time
                type: string
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes. It is -1 until the first status is written.
                format: int64
                type: integer
              secrets:
                description: secrets has one entry, which names the Secret, once that
                  Secret holds a token.
                items:
                  description: SecretName names a Secret in the same namespace.
                  properties:
                    name:
                      description: name is the Secret's name.
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 1
                type: array
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name goes into a label, so it has at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
