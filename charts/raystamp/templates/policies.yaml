{{- /*
Helm can't install an object in the same step as its CRD, so the first time each policy is a hook. It carries the marks
by which the next upgrade adopts it as an ordinary object, which is then updated in place. Helm 3 writes nothing to an
object as it adopts it, so there the first change is made by a hook too.
*/ -}}
{{- $hasCRD := .Capabilities.APIVersions.Has "raystamp.io/v1alpha1" }}
{{- range $name, $spec := .Values.policies.items }}
{{- $checksum := toJson $spec | sha256sum }}
{{- $asHook := list (not $hasCRD) }}
{{- if and $hasCRD (hasPrefix "v3" $.Capabilities.HelmVersion.Version) }}
{{- with lookup "raystamp.io/v1alpha1" "RayPodPolicy" "" $name }}
{{- $marks := default dict .metadata.annotations }}
{{- if and (ne (get $marks "raystamp.io/checksum") $checksum) (or $.Release.IsInstall (ne (get $marks "raystamp.io/adopted") "true")) }}
{{- $asHook = list false true }}
{{- end }}
{{- end }}
{{- end }}
{{- range $asHook }}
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
    raystamp.io/checksum: {{ quote $checksum }}
    raystamp.io/adopted: {{ quote $hasCRD }}
    {{- if . }}
    helm.sh/hook: post-install,post-upgrade
    {{- end }}
spec: {{- toYaml (default dict $spec) | nindent 2 }}
{{- end }}
{{- end }}
