# Generated from src/model/policy.rs: UPDATE_GENERATED=1 cargo test --lib
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: raypodpolicies.raystamp.io
spec:
  group: raystamp.io
  names:
    kind: RayPodPolicy
    plural: raypodpolicies
    shortNames:
    - rpp
    singular: raypodpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.status=="False")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Decides what Ray pods carry. Every matching policy applies, on top of the
          built-in copy of the parents' annotations.
        properties:
          spec:
            default: {}
            description: Which Ray pods the policy selects, and what they get. Every field is optional.
            properties:
              annotations:
                description: What to do with annotations.
                nullable: true
                properties:
                  allow:
                    additionalProperties:
                      items:
                        maxLength: 1024
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    description: >-
                      The values that a key may end up with, where * matches any run of characters.
                      Checked as require is.
                    maxProperties: 256
                    nullable: true
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a key is an optional DNS prefix and a slash, then up to 63 letters, digits,
                        '-', '_' or '.', with a letter or digit at each end
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                  copy:
                    description: Keys to copy onto the pod.
                    items:
                      properties:
                        exclusive:
                          description: >-
                            True lets this source alone give the key. Where it has none, the pod's own
                            value is removed; a default still applies.
                          nullable: true
                          type: boolean
                        from:
                          default: Parent
                          description: >-
                            Parent; Namespace, which tenants cannot edit; or AppWrapper, the one that owns
                            the workload.
                          enum:
                          - Parent
                          - Namespace
                          - AppWrapper
                          type: string
                        keys:
                          description: "* matches any run of characters, / included. A held-back key is copied only if it is named exactly."
                          items:
                            maxLength: 317
                            pattern: ^[-A-Za-z0-9_./*]+$
                            type: string
                          maxItems: 256
                          minItems: 1
                          type: array
                        overwrite:
                          default: false
                          description: Whether the copy wins over the pod's own value.
                          type: boolean
                      required:
                      - keys
                      type: object
                    maxItems: 64
                    nullable: true
                    type: array
                  default:
                    additionalProperties:
                      maxLength: 262144
                      type: string
                    description: Values for keys that nothing else gives one.
                    maxProperties: 256
                    nullable: true
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a key is an optional DNS prefix and a slash, then up to 63 letters, digits,
                        '-', '_' or '.', with a letter or digit at each end
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                  derive:
                    description: Keys whose value is a fact about the workload, or that of another key.
                    items:
                      properties:
                        annotation:
                          description: The annotation to take the value from.
                          maxLength: 317
                          nullable: true
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        exclusive:
                          description: As in copy.
                          nullable: true
                          type: boolean
                        fact:
                          description: >-
                            WorkloadName, WorkloadKind, ClusterName or Creator. It always wins; while it is
                            unknown, the pod has no such key.
                          enum:
                          - WorkloadName
                          - WorkloadKind
                          - ClusterName
                          - Creator
                          - null
                          nullable: true
                          type: string
                        from:
                          description: "Where that annotation or label is, as in copy. Default: Parent."
                          enum:
                          - Parent
                          - Namespace
                          - AppWrapper
                          - null
                          nullable: true
                          type: string
                        key:
                          description: "The key to write on the pod. A label's value is made legal: other characters become _, and a long one is cut and hashed."
                          maxLength: 317
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        label:
                          description: The label to take the value from.
                          maxLength: 317
                          nullable: true
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        overwrite:
                          description: As in copy.
                          nullable: true
                          type: boolean
                      required:
                      - key
                      type: object
                    maxItems: 64
                    nullable: true
                    type: array
                  exclude:
                    description: >-
                      Keys that nothing copies, whatever any policy says. * matches any run of
                      characters.
                    items:
                      maxLength: 317
                      pattern: ^[-A-Za-z0-9_./*]+$
                      type: string
                    maxItems: 256
                    nullable: true
                    type: array
                  require:
                    description: >-
                      Keys that each selected pod must end up with, not empty. A Ray object whose
                      pods would lack one is refused.
                    items:
                      maxLength: 317
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    maxItems: 256
                    nullable: true
                    type: array
                  set:
                    additionalProperties:
                      maxLength: 262144
                      type: string
                    description: Values that always win, even over the pod's own.
                    maxProperties: 256
                    nullable: true
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a key is an optional DNS prefix and a slash, then up to 63 letters, digits,
                        '-', '_' or '.', with a letter or digit at each end
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                type: object
              clusterSelector:
                description: "Selects by the labels of the pod's nearest parent: its RayCluster, or a submitter's RayJob."
                nullable: true
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: The label.
                          maxLength: 317
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: For In and NotIn.
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that must all have these values.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a key is an optional DNS prefix and a slash, then up to 63 letters, digits,
                        '-', '_' or '.', with a letter or digit at each end
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                type: object
              groups:
                description: "Selects by group name, where * matches any run of characters. The head's group is headgroup. Default: all."
                items:
                  maxLength: 317
                  pattern: ^[-A-Za-z0-9_./*]+$
                  type: string
                maxItems: 256
                minItems: 1
                nullable: true
                type: array
              inherit:
                description: >-
                  False turns off the built-in copy for these pods, which makes copy an
                  allow-list.
                nullable: true
                type: boolean
              kai:
                description: >-
                  Gang scheduling by KAI, for heads and workers. If policies say Always for both
                  schedulers, the stronger one wins.
                nullable: true
                properties:
                  priorityClasses:
                    description: "The priority classes that a gang and its pod templates may name. Naming none is always allowed. Default: any."
                    items:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    maxItems: 256
                    nullable: true
                    type: array
                  queue:
                    description: The gang's queue. It wins over the cluster's.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  schedule:
                    description: >-
                      Auto follows the pod and its cluster. Always moves pods off the default
                      scheduler. Never gives none of this scheduler's keys and no group.
                    enum:
                    - Auto
                    - Always
                    - Never
                    - null
                    nullable: true
                    type: string
                type: object
              labels:
                description: What to do with labels. None is copied unless a policy says so.
                nullable: true
                properties:
                  allow:
                    additionalProperties:
                      items:
                        maxLength: 1024
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    description: >-
                      The values that a key may end up with, where * matches any run of characters.
                      Checked as require is.
                    maxProperties: 256
                    nullable: true
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a key is an optional DNS prefix and a slash, then up to 63 letters, digits,
                        '-', '_' or '.', with a letter or digit at each end
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                  copy:
                    description: Keys to copy onto the pod.
                    items:
                      properties:
                        exclusive:
                          description: >-
                            True lets this source alone give the key. Where it has none, the pod's own
                            value is removed; a default still applies.
                          nullable: true
                          type: boolean
                        from:
                          default: Parent
                          description: >-
                            Parent; Namespace, which tenants cannot edit; or AppWrapper, the one that owns
                            the workload.
                          enum:
                          - Parent
                          - Namespace
                          - AppWrapper
                          type: string
                        keys:
                          description: "* matches any run of characters, / included. A held-back key is copied only if it is named exactly."
                          items:
                            maxLength: 317
                            pattern: ^[-A-Za-z0-9_./*]+$
                            type: string
                          maxItems: 256
                          minItems: 1
                          type: array
                        overwrite:
                          default: false
                          description: Whether the copy wins over the pod's own value.
                          type: boolean
                      required:
                      - keys
                      type: object
                    maxItems: 64
                    nullable: true
                    type: array
                  default:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: Values for keys that nothing else gives one.
                    maxProperties: 256
                    nullable: true
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a key is an optional DNS prefix and a slash, then up to 63 letters, digits,
                        '-', '_' or '.', with a letter or digit at each end
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                  derive:
                    description: Keys whose value is a fact about the workload, or that of another key.
                    items:
                      properties:
                        annotation:
                          description: The annotation to take the value from.
                          maxLength: 317
                          nullable: true
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        exclusive:
                          description: As in copy.
                          nullable: true
                          type: boolean
                        fact:
                          description: >-
                            WorkloadName, WorkloadKind, ClusterName or Creator. It always wins; while it is
                            unknown, the pod has no such key.
                          enum:
                          - WorkloadName
                          - WorkloadKind
                          - ClusterName
                          - Creator
                          - null
                          nullable: true
                          type: string
                        from:
                          description: "Where that annotation or label is, as in copy. Default: Parent."
                          enum:
                          - Parent
                          - Namespace
                          - AppWrapper
                          - null
                          nullable: true
                          type: string
                        key:
                          description: "The key to write on the pod. A label's value is made legal: other characters become _, and a long one is cut and hashed."
                          maxLength: 317
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        label:
                          description: The label to take the value from.
                          maxLength: 317
                          nullable: true
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        overwrite:
                          description: As in copy.
                          nullable: true
                          type: boolean
                      required:
                      - key
                      type: object
                    maxItems: 64
                    nullable: true
                    type: array
                  exclude:
                    description: >-
                      Keys that nothing copies, whatever any policy says. * matches any run of
                      characters.
                    items:
                      maxLength: 317
                      pattern: ^[-A-Za-z0-9_./*]+$
                      type: string
                    maxItems: 256
                    nullable: true
                    type: array
                  require:
                    description: >-
                      Keys that each selected pod must end up with, not empty. A Ray object whose
                      pods would lack one is refused.
                    items:
                      maxLength: 317
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    maxItems: 256
                    nullable: true
                    type: array
                  set:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: Values that always win, even over the pod's own.
                    maxProperties: 256
                    nullable: true
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a key is an optional DNS prefix and a slash, then up to 63 letters, digits,
                        '-', '_' or '.', with a letter or digit at each end
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                type: object
              mode:
                default: Enforce
                description: "Enforce, or Audit: decided and recorded, but with no effect."
                enum:
                - Enforce
                - Audit
                type: string
              namespaceSelector:
                description: Selects by the labels of the pod's Namespace.
                nullable: true
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: The label.
                          maxLength: 317
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: For In and NotIn.
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that must all have these values.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a key is an optional DNS prefix and a slash, then up to 63 letters, digits,
                        '-', '_' or '.', with a letter or digit at each end
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                type: object
              priority:
                default: 0
                description: The higher wins a conflict between policies. A tie goes to the first name.
                format: int32
                type: integer
              roles:
                description: "Selects by role: head, worker, cleanup or submitter. Default: all four."
                items:
                  enum:
                  - head
                  - worker
                  - cleanup
                  - submitter
                  type: string
                minItems: 1
                nullable: true
                type: array
              sync:
                default: false
                description: >-
                  True makes the running pods that the policy selects follow later changes to
                  parents, Namespaces and policies.
                type: boolean
              volcano:
                description: Gang scheduling by Volcano, for heads and workers.
                nullable: true
                properties:
                  priorityClasses:
                    description: "The priority classes that a gang and its pod templates may name. Naming none is always allowed. Default: any."
                    items:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    maxItems: 256
                    nullable: true
                    type: array
                  queue:
                    description: The gang's queue. It wins over the cluster's.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  schedule:
                    description: >-
                      Auto follows the pod and its cluster. Always moves pods off the default
                      scheduler. Never gives none of this scheduler's keys and no group.
                    enum:
                    - Auto
                    - Always
                    - Never
                    - null
                    nullable: true
                    type: string
                type: object
            type: object
          status:
            description: What raystamp makes of the policy.
            nullable: true
            properties:
              conditions:
                default: []
                description: >-
                  Ready is False, with the reason, while the policy has a faulty entry, which is
                  ignored. Syncing says whether sync works.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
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
            type: object
        title: RayPodPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
