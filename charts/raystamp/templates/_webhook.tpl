{{/* What the commands must know of the server. The webhooks depend on these too, so each must come from its value. */}}
{{- define "raystamp.settings" -}}
{{- $extras := list .Values.extraArgs .Values.extraEnv | toJson | lower | replace "raystamp_" "--" | replace "_" "-" -}}
{{- range $flag, $value := dict "--parent-label" "parentLabels" "--volcano-scheduler" "volcanoSchedulers" "--record-creator" "recordCreator" }}
{{- if contains $flag $extras }}
{{- fail (printf "extraArgs or extraEnv sets %s; use the value %s instead" $flag $value) }}
{{- end }}
{{- end }}
{{- $records := not (not .Values.recordCreator) -}}
{{- $guards := list "protected-keys" "own-webhooks" -}}
{{- if $records }}{{ $guards = append $guards "creators" }}{{ end }}
{{- if .Values.sync.enabled }}{{ $guards = append $guards "own-pod-edits" }}{{ end }}
{{- $names := list -}}
{{- range $guards }}{{ $names = append $names (printf "%s-%s" (include "raystamp.fullname" $) .) }}{{ end }}
{{- dict "mode" .Values.mode "parentByLabel" .Values.parentByLabel "parentLabels" .Values.parentLabels
  "volcanoSchedulers" .Values.volcanoSchedulers "podGroups" .Values.podGroups.enabled "policies" .Values.policies.enabled
  "parentKinds" (include "raystamp.kinds" . | fromJsonArray) "recordCreator" $records "admissionPolicies" $names | toJson -}}
{{- end -}}

{{- define "raystamp.webhookMetadata" -}}
name: {{ include "raystamp.webhookName" . | quote }}
labels: {{- include "raystamp.labels" . | nindent 2 }}
{{- $annotations := deepCopy .Values.webhook.annotations }}
{{- $_ := set $annotations "raystamp.io/settings" (include "raystamp.settings" .) }}
{{- if eq .Values.tls.mode "cert-manager" }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace (include "raystamp.fullname" .)) }}
{{- end }}
annotations: {{- toYaml $annotations | nindent 2 }}
{{- end -}}

{{- define "raystamp.namespaceSelector" -}}
{{- $selector := deepCopy .Values.webhook.namespaceSelector }}
{{- with concat .Values.webhook.excludeNamespaces (ternary (list .Release.Namespace) list .Values.webhook.excludeReleaseNamespace) | uniq }}
{{- $excluded := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" . }}
{{- $_ := set $selector "matchExpressions" (append (default list $selector.matchExpressions) $excluded) }}
{{- end }}
{{- toYaml $selector }}
{{- end -}}

{{/* What every webhook has in common. Takes the root context, a path and the webhook's name. */}}
{{- define "raystamp.webhookCommon" -}}
{{ include "raystamp.webhookClient" . }}
{{ include "raystamp.keptSelector" (append . (include "raystamp.namespaceSelector" (first .) | fromYaml)) }}
{{- end -}}

{{- define "raystamp.webhookClient" -}}
{{- $root := first . -}}
{{- $webhook := $root.Values.webhook -}}
admissionReviewVersions: [v1]
timeoutSeconds: {{ $webhook.timeoutSeconds }}
clientConfig:
  service:
    name: {{ include "raystamp.fullname" $root | quote }}
    namespace: {{ $root.Release.Namespace | quote }}
    path: {{ index . 1 }}
  {{- with $root.Values.tls.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
{{- end -}}

{{/* Takes the same, and then the namespaceSelector that is wanted. */}}
{{- define "raystamp.keptSelector" -}}
{{- $root := first . }}
{{- $selector := last . }}
{{- /* AKS adds to the selector and so comes to own it. Helm 4 may then apply only the very same value. */}}
{{- $kind := ternary "MutatingWebhookConfiguration" "ValidatingWebhookConfiguration" (eq (index . 1) "/mutate") }}
{{- $name := printf "%s.raystamp.io" (index . 2) }}
{{- range (lookup "admissionregistration.k8s.io/v1" $kind "" (include "raystamp.webhookName" $root)).webhooks }}
{{- range ternary (dig "namespaceSelector" "matchExpressions" list .) list (eq .name $name) }}
{{- if and (has .key (list "control-plane" "kubernetes.azure.com/managedby")) (has .operator (list "NotIn" "DoesNotExist")) (not (has . $selector.matchExpressions)) }}
{{- $_ := set $selector "matchExpressions" (append (default list $selector.matchExpressions) .) }}
{{- end }}
{{- end }}
{{- end -}}
namespaceSelector: {{- toYaml $selector | nindent 2 }}
{{- end -}}

{{/* Audit mode refuses nothing, not even while raystamp is down. */}}
{{- define "raystamp.failurePolicy" -}}
{{- ternary "Ignore" .Values.failurePolicy (eq .Values.mode "audit") -}}
{{- end -}}
