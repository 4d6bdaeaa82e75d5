---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: replicationsourceconfigs.kubeferry.dev
spec:
  group: kubeferry.dev
  names:
    categories:
    - kubeferry
    kind: ReplicationSourceConfig
    listKind: ReplicationSourceConfigList
    plural: replicationsourceconfigs
    singular: replicationsourceconfig
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.sources[*].name
      name: Sources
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
        description: ReplicationSourceConfig allows other namespaces to copy objects
          from its namespace, with a ReplicationTargetConfig. It copies nothing itself.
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
            description: 'ReplicationSourceConfigSpec is a grant: it says who may
              copy which objects. Removing a permission deletes the copies that depended
              on it.'
            properties:
              allowedNamespaces:
                description: allowedNamespaces are the namespaces that may copy the
                  sources.
                items:
                  description: AllowedNamespace selects namespaces that may copy the
                    sources.
                  properties:
                    name:
                      description: name is a pattern for namespace names.
                      maxLength: 1000
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: 'this is a glob, not a pattern: write kube-.* for
                          kube-*'
                        rule: self == '*' || !self.matches('^[*]|[-/][*]')
                  required:
                  - name
                  type: object
                maxItems: 256
                type: array
              sources:
                description: sources are the objects that may be copied.
                items:
                  description: GrantedSource is one object that may be copied.
                  properties:
                    keys:
                      description: keys are the data keys that may be copied. The
                        default is all of them.
                      items:
                        description: DataKey is a key in the data of a Secret or a
                          ConfigMap.
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    kind:
                      default: Secret
                      description: kind is Secret, the default, ConfigMap, Role, RoleBinding
                        or ServiceAccount.
                      enum:
                      - Secret
                      - ConfigMap
                      - Role
                      - RoleBinding
                      - ServiceAccount
                      type: string
                    name:
                      description: name is the object's name.
                      maxLength: 253
                      pattern: ^[^/%\s]+$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: keys is only for a Secret or a ConfigMap
                    rule: self.kind in ['Secret', 'ConfigMap'] || !has(self.keys)
                maxItems: 100
                type: array
              suspend:
                description: suspend stops new data from being copied under this grant.
                  Existing copies are left unchanged.
                type: boolean
            required:
            - sources
            type: object
          status:
            default:
              observedGeneration: -1
            description: ReplicationSourceConfigStatus says which of the granted objects
              exist.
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
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes. It is -1 until the first status is written.
                format: int64
                type: integer
              sources:
                description: sources has an entry for each entry of spec.sources.
                items:
                  description: GrantedSourceStatus is the state of one granted object.
                  properties:
                    found:
                      description: found is true if the source exists.
                      type: boolean
                    kind:
                      default: Secret
                      description: kind is Secret, the default, ConfigMap, Role, RoleBinding
                        or ServiceAccount.
                      enum:
                      - Secret
                      - ConfigMap
                      - Role
                      - RoleBinding
                      - ServiceAccount
                      type: string
                    name:
                      description: name is the object's name.
                      maxLength: 253
                      pattern: ^[^/%\s]+$
                      type: string
                    version:
                      description: version is the source's resourceVersion.
                      type: string
                  required:
                  - found
                  - name
                  type: object
                maxItems: 100
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
