{{- if .Values.rbac.create }}
{{- $namespaced := include "raystamp.namespacedRules" . }}
{{- $everywhere := include "raystamp.clusterRules" . }}
{{- if not .Values.watchNamespaces }}
{{- $everywhere = printf "%s\n%s" $namespaced $everywhere }}
{{- end }}
{{- include "raystamp.grant" (list . "" "" $everywhere) }}
{{- with include "raystamp.ownRules" . }}
{{- include "raystamp.grant" (list $ "" $.Release.Namespace .) }}
{{- end }}
{{- range include "raystamp.roleNamespaces" . | fromJsonArray }}
{{- include "raystamp.grant" (list $ "-pilot" . $namespaced) }}
{{- end }}
{{- /* Whether a caller is a pod of the control plane's tunnel. Without this right, probes find that out more slowly. */}}
{{- if and (not .Values.tls.clientCAConfigMap) (or .Values.watchNamespaces (not (include "raystamp.leads" .))) }}
{{- range append .Values.webhook.trustedNamespaces "kube-system" | uniq }}
{{- include "raystamp.grant" (list $ "-callers" . "- {apiGroups: [\"\"], resources: [pods], verbs: [list]}") }}
{{- end }}
{{- end }}
{{- end }}
