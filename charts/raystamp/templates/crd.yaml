{{- if and .Values.policies.enabled .Values.policies.installCRD -}}
{{- /* A template, since Helm never upgrades what is in crds/. */ -}}
{{- $crd := .Files.Get "files/raypodpolicies.yaml" | fromYaml -}}
{{- $_ := set $crd.metadata "labels" (include "raystamp.labels" . | fromYaml) -}}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false") -}}
{{ toYaml $crd }}
{{- end }}
