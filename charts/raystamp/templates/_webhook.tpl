{{/* What the commands must know of the server. The webhooks depend on these too, so each must come from its value. */}}
{{- define "raystamp.settings" -}}
{{- $extras := list .Values.extraArgs .Values.extraEnv | toJson | lower | replace "raystamp_" "--" | replace "_" "-" -}}
{{- range $flag, $value := dict "--parent-label" "parentLabels" "--volcano-scheduler" "volcanoSchedulers" "--record-creator" "recordCreator" "--watch-namespace" "watchNamespaces" }}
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
  "parentKinds" (include "raystamp.kinds" . | fromJsonArray) "recordCreator" $records "watchNamespaces" (default list .Values.watchNamespaces)
  "admissionPolicies" $names | toJson -}}
{{- end -}}

{{- define "raystamp.webhookMetadata" -}}
name: {{ include "raystamp.webhookName" . | quote }}
labels: {{- include "raystamp.labels" . | nindent 2 }}
{{- /* AKS would add to each namespaceSelector. Argo CD would see drift for ever, and Helm 4 a conflict. */}}
{{- $annotations := merge (deepCopy .Values.webhook.annotations) (dict "admissions.enforcer/disabled" "true") }}
{{- $_ := set $annotations "raystamp.io/settings" (include "raystamp.settings" .) }}
{{- if eq .Values.tls.mode "cert-manager" }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace (include "raystamp.fullname" .)) }}
{{- end }}
annotations: {{- toYaml $annotations | nindent 2 }}
{{- end -}}

{{- define "raystamp.excludedNamespaces" -}}
{{- concat .Values.webhook.excludeNamespaces (ternary (list .Release.Namespace) list .Values.webhook.excludeReleaseNamespace) | uniq | toJson -}}
{{- end -}}

{{- define "raystamp.namespaceSelector" -}}
{{- $selector := deepCopy .Values.webhook.namespaceSelector }}
{{- /* GKE calls a webhook unsafe if its scope takes in kube-node-lease, whatever its rules are. */}}
{{- $excluded := append (include "raystamp.excludedNamespaces" . | fromJsonArray) "kube-node-lease" | uniq }}
{{- $byName := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" $excluded }}
{{- with .Values.watchNamespaces }}
{{- $byName = dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" . }}
{{- end }}
{{- set $selector "matchExpressions" (append (default list $selector.matchExpressions) $byName) | toYaml }}
{{- end -}}

{{/* What every webhook has in common. Takes the root context and a path. */}}
{{- define "raystamp.webhookCommon" -}}
{{ include "raystamp.webhookClient" . }}
namespaceSelector: {{- include "raystamp.namespaceSelector" (first .) | nindent 2 }}
{{- end -}}

{{- define "raystamp.webhookClient" -}}
{{- $root := first . -}}
admissionReviewVersions: [v1]
timeoutSeconds: {{ $root.Values.webhook.timeoutSeconds }}
clientConfig:
  service:
    name: {{ include "raystamp.fullname" $root | quote }}
    namespace: {{ $root.Release.Namespace | quote }}
    path: {{ last . }}
  {{- with $root.Values.tls.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
{{- end -}}

{{/* Audit mode refuses nothing, not even while raystamp is down. */}}
{{- define "raystamp.failurePolicy" -}}
{{- ternary "Ignore" .Values.failurePolicy (eq .Values.mode "audit") -}}
{{- end -}}
