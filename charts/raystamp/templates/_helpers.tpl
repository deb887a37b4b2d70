{{- define "raystamp.name" -}}
{{- default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* Short enough for the suffixes that other names add. */}}
{{- define "raystamp.fullname" -}}
{{- $name := include "raystamp.name" . -}}
{{- $derived := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{- default $derived .Values.fullnameOverride | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{- define "raystamp.webhookName" -}}
{{- default (printf "00-%s" (include "raystamp.fullname" .)) .Values.webhook.name -}}
{{- end -}}

{{- define "raystamp.serviceAccountName" -}}
{{- default (include "raystamp.fullname" .) .Values.serviceAccount.name -}}
{{- end -}}

{{- define "raystamp.tlsSecretName" -}}
{{- default (printf "%s-tls" (include "raystamp.fullname" .)) .Values.tls.existingSecret -}}
{{- end -}}

{{- define "raystamp.testNamespace" -}}
{{- $pilot := include "raystamp.roleNamespaces" . | fromJsonArray | first -}}
{{- coalesce .Values.test.namespace $pilot (ternary "kube-public" "default" (eq .Release.Namespace "default")) -}}
{{- end -}}

{{/* "true" if Helm itself installs. Under `helm template`, as in Argo CD, nothing can be looked up and hooks don't run. */}}
{{- define "raystamp.isLive" -}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}true{{ end -}}
{{- end -}}

{{/* Those of watchNamespaces that can have a Role. One that doesn't exist must not fail the install. */}}
{{- define "raystamp.roleNamespaces" -}}
{{- $found := list -}}
{{- range .Values.watchNamespaces }}
{{- if or (not (include "raystamp.isLive" $)) (eq . $.Release.Namespace) (eq (dig "status" "phase" "" (lookup "v1" "Namespace" "" .)) "Active") }}
{{- $found = append $found . }}
{{- end }}
{{- end }}
{{- toJson $found -}}
{{- end -}}

{{- define "raystamp.image" -}}
{{- with .Values.image -}}
{{- if .digest -}}
{{- printf "%s@%s" .repository .digest -}}
{{- else -}}
{{- $tag := default $.Chart.AppVersion .tag -}}
{{- printf "%s:%v" .repository (ternary $tag (int64 $tag) (kindIs "string" $tag)) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "raystamp.releaseLabels" -}}
app.kubernetes.io/name: {{ include "raystamp.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The component keeps the test pod out of the Service. */}}
{{- define "raystamp.selectorLabels" -}}
{{ include "raystamp.releaseLabels" . }}
app.kubernetes.io/component: webhook
{{- end -}}

{{- define "raystamp.labels" -}}
{{- $labels := include "raystamp.selectorLabels" . | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/version" .Chart.AppVersion -}}
{{- $_ := set $labels "app.kubernetes.io/managed-by" .Release.Service -}}
{{- $_ := set $labels "helm.sh/chart" (printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_") -}}
{{- merge $labels .Values.commonLabels | toYaml -}}
{{- end -}}

{{/* The metadata of a namespaced object. Takes the root context and a suffix for the name. */}}
{{- define "raystamp.metadata" -}}
{{- $root := first . -}}
name: {{ printf "%s%s" (include "raystamp.fullname" $root) (last .) | quote }}
namespace: {{ $root.Release.Namespace | quote }}
labels: {{- include "raystamp.labels" $root | nindent 2 }}
{{- end -}}

{{/* What the server's pods and the test pod have in common. */}}
{{- define "raystamp.placement" -}}
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $.Values $key }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{/* "true" or nothing. An upgrade with --reuse-values has no such value. */}}
{{- define "raystamp.statusEvents" -}}
{{- if dig "enabled" true (default dict .Values.statusEvents) }}true{{ end -}}
{{- end -}}

{{/* The keys of the gauge, with commas between them. */}}
{{- define "raystamp.usageBy" -}}
{{- dig "by" list (default dict .Values.usageMetrics) | join "," -}}
{{- end -}}
