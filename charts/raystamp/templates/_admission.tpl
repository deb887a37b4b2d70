{{/*
The binding and the head of a ValidatingAdmissionPolicy, up to its spec. Takes the root context, a suffix for the name,
and whether audit mode lets everything through.
*/}}
{{- define "raystamp.admissionPolicy" -}}
{{- $root := first . -}}
{{- $name := printf "%s-%s" (include "raystamp.fullname" $root) (index . 1) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
  labels: {{- include "raystamp.labels" $root | nindent 4 }}
spec:
  policyName: {{ quote $name }}
  validationActions: {{ ternary "[Warn, Audit]" "[Deny]" (and (last .) (eq $root.Values.mode "audit")) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels: {{- include "raystamp.labels" $root | nindent 4 }}
{{- end -}}

{{/* The rest are CEL expressions. */}}
{{- define "raystamp.isOwnAccount" -}}
request.userInfo.username == {{ printf "system:serviceaccount:%s:%s" .Release.Namespace (include "raystamp.serviceAccountName" .) | quote }}
{{- end -}}

{{- define "raystamp.isAdministrator" -}}
authorizer.group('raystamp.io').resource('raypodpolicies').check('update').allowed()
{{- end -}}

{{/* The keys of the creator record that an update changes. */}}
{{- define "raystamp.changedRecords" -}}
['raystamp.io/creator', 'raystamp.io/workload'].filter(key, object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
{{- end -}}
