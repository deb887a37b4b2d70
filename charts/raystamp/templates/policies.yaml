{{- /*
Helm can't install an object in the same step as its CRD, so the first time each policy is a hook. It carries the marks
by which the next upgrade adopts it as an ordinary object, which is then updated in place.
*/ -}}
{{- range $name, $spec := .Values.policies.items }}
---
apiVersion: raystamp.io/v1alpha1
kind: RayPodPolicy
metadata:
  name: {{ quote $name }}
  labels: {{- include "raystamp.labels" $ | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    meta.helm.sh/release-name: {{ quote $.Release.Name }}
    meta.helm.sh/release-namespace: {{ quote $.Release.Namespace }}
    {{- if not ($.Capabilities.APIVersions.Has "raystamp.io/v1alpha1") }}
    helm.sh/hook: post-install,post-upgrade
    {{- end }}
spec: {{- toYaml (default dict $spec) | nindent 2 }}
{{- end }}
