{{- /* RBAC can't limit a patch to some fields, so these confine what raystamp's own token can do. */ -}}
{{- define "raystamp.keepsMetadata" -}}
dyn(object.metadata).all(field, field in {{ toJson . }} || dyn(oldObject.metadata)[?field] == dyn(object.metadata)[?field]) &&
dyn(oldObject.metadata).all(field, field in {{ toJson . }} || field in dyn(object.metadata))
{{- end -}}
{{- $bookkeeping := list "managedFields" "resourceVersion" "generation" -}}
{{ include "raystamp.admissionPolicy" (list . "own-webhooks" false) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ["*"]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        operations: [UPDATE]
  matchConditions:
    - name: is-raystamp
      expression: {{ include "raystamp.isOwnAccount" . | quote }}
  variables:
    - name: newHooks
      expression: dyn(object).?webhooks.orValue([])
    - name: oldHooks
      expression: dyn(oldObject).?webhooks.orValue([])
  validations:
    - expression: >-
        {{- include "raystamp.keepsMetadata" $bookkeeping | nindent 8 }} &&
        variables.newHooks.map(hook, hook.name) == variables.oldHooks.map(hook, hook.name) &&
        variables.newHooks.all(hook, variables.oldHooks.exists(old, old.name == hook.name && size(old) == size(hook) &&
        hook.all(field, field == 'clientConfig' || old[?field] == hook[?field]) &&
        old.clientConfig.?service == hook.clientConfig.?service && old.clientConfig.?url == hook.clientConfig.?url))
      reason: Forbidden
      message: raystamp's own account may change only caBundle in a webhook configuration. Change the rest with Helm, as an administrator
{{- if .Values.sync.enabled }}
---
{{ include "raystamp.admissionPolicy" (list . "own-pod-edits" false) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE], scope: Namespaced}
  # A validation costs the API server several times what a condition does, so only a write to refuse gets that far.
  matchConditions:
    - name: raystamp-changes-more-than-keys
      expression: >-
        {{ include "raystamp.isOwnAccount" . }} && !(
        {{- include "raystamp.keepsMetadata" (concat $bookkeeping (list "labels" "annotations")) | nindent 8 }} &&
        object.spec == oldObject.spec)
  validations:
    - expression: "false"
      reason: Forbidden
      message: raystamp's own account may change only the labels and annotations of a pod. Change the rest as the pod's owner
{{- end }}
