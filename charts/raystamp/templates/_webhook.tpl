{{- define "raystamp.webhookMetadata" -}}
name: {{ include "raystamp.webhookName" . | quote }}
labels: {{- include "raystamp.labels" . | nindent 2 }}
{{- $annotations := deepCopy .Values.webhook.annotations }}
{{- if eq .Values.tls.mode "cert-manager" }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace (include "raystamp.fullname" .)) }}
{{- end }}
{{- with $annotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* What every webhook has in common. Takes the root context and a path. */}}
{{- define "raystamp.webhookCommon" -}}
{{- $root := first . -}}
{{- $webhook := $root.Values.webhook -}}
admissionReviewVersions: [v1]
timeoutSeconds: {{ $webhook.timeoutSeconds }}
clientConfig:
  service:
    name: {{ include "raystamp.fullname" $root | quote }}
    namespace: {{ $root.Release.Namespace | quote }}
    path: {{ last . }}
  {{- with $root.Values.tls.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
{{- $selector := deepCopy $webhook.namespaceSelector }}
{{- with concat $webhook.excludeNamespaces (ternary (list $root.Release.Namespace) list $webhook.excludeReleaseNamespace) | uniq }}
{{- $excluded := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" . }}
{{- $_ := set $selector "matchExpressions" (append (default list $selector.matchExpressions) $excluded) }}
{{- end }}
namespaceSelector: {{- toYaml $selector | nindent 2 }}
{{- end -}}

{{/* Audit mode refuses nothing, not even while raystamp is down. */}}
{{- define "raystamp.failurePolicy" -}}
{{- ternary "Ignore" .Values.failurePolicy (eq .Values.mode "audit") -}}
{{- end -}}
