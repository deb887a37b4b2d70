{{- /*
Where raystamp is not called, no pod can have its record. A selector can't say "not", so each term of the webhook's gets a
binding with its opposite.
*/ -}}
{{- $name := printf "%s-unstamped-records" (include "raystamp.fullname" .) -}}
{{- $selector := include "raystamp.namespaceSelector" . | fromYaml -}}
{{- $opposites := dict "In" "NotIn" "NotIn" "In" "Exists" "DoesNotExist" "DoesNotExist" "Exists" -}}
{{- $terms := list -}}
{{- range $key, $value := $selector.matchLabels }}
{{- $terms = append $terms (dict "key" $key "operator" "NotIn" "values" (list $value)) }}
{{- end }}
{{- range $selector.matchExpressions }}
{{- $terms = append $terms (merge (dict "operator" (get $opposites .operator)) .) }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels: {{- include "raystamp.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [CREATE, UPDATE], scope: Namespaced}
    objectSelector:
      matchExpressions: [{key: raystamp.io/protected, operator: Exists}]
  validations:
    - expression: >-
        oldObject != null && oldObject.metadata.?labels[?'raystamp.io/protected'].hasValue() ||
        {{ include "raystamp.isAdministrator" . }}
      reason: Forbidden
      message: only raystamp gives a pod the label raystamp.io/protected, and it stamps no pod in this namespace; remove that label
{{- range $number, $term := $terms }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ printf "%s-%d" $name $number | quote }}
  labels: {{- include "raystamp.labels" $ | nindent 4 }}
spec:
  policyName: {{ quote $name }}
  validationActions: {{ ternary "[Warn, Audit]" "[Deny]" (eq $.Values.mode "audit") }}
  matchResources:
    namespaceSelector:
      matchExpressions: [{{ toJson $term }}]
{{- end }}
