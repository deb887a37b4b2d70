{{- /*
Helm can't install an object in the same step as its CRD, so the first time each policy is a hook. It carries the marks
by which the next upgrade adopts it as an ordinary object, which is then updated in place. Helm 3 writes nothing to an
object as it adopts it, so there the first change is made by a hook too. Helm doesn't delete what a hook has made, so
other hooks do. Argo CD needs none of this, and would never again compare what was a hook.
*/ -}}
{{- define "raystamp.policyDeletion" }}
---
apiVersion: raystamp.io/v1alpha1
kind: RayPodPolicy
metadata:
  name: {{ first . | quote }}
  annotations:
    helm.sh/hook: {{ last . }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec: {}
{{- end }}
{{- $hasCRD := .Capabilities.APIVersions.Has "raystamp.io/v1alpha1" }}
{{- $isFirst := and (not $hasCRD) (eq (include "raystamp.isLive" .) "true") }}
{{- range $name, $spec := .Values.policies.items }}
{{- $checksum := toJson $spec | sha256sum }}
{{- $asHook := list $isFirst }}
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
    meta.helm.sh/release-name: {{ quote $.Release.Name }}
    meta.helm.sh/release-namespace: {{ quote $.Release.Namespace }}
    raystamp.io/checksum: {{ quote $checksum }}
    raystamp.io/adopted: {{ not $isFirst | quote }}
    {{- if . }}
    helm.sh/hook: post-install,post-upgrade
    {{- end }}
spec: {{- toYaml (default dict $spec) | nindent 2 }}
{{- end }}
{{- if $isFirst }}
{{- include "raystamp.policyDeletion" (list $name "post-delete") }}
{{- end }}
{{- end }}
{{- $installed := lookup "apps/v1" "Deployment" .Release.Namespace (include "raystamp.fullname" .) }}
{{- range $name := dig "metadata" "annotations" "raystamp.io/policy-items" "" $installed | splitList "," | compact }}
{{- if and $hasCRD (not (hasKey (default dict $.Values.policies.items) $name)) }}
{{- $stored := lookup "raystamp.io/v1alpha1" "RayPodPolicy" "" $name }}
{{- if eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $stored) $.Release.Name }}
{{- include "raystamp.policyDeletion" (list $name "post-upgrade") }}
{{- end }}
{{- end }}
{{- end }}
