{{- /*
Helm can't install an object in the same step as its CRD, so the first time each policy is a hook. It carries the marks
by which the next upgrade adopts it as an ordinary object, which is then updated in place. Only a server-side apply
writes to an object as it adopts it, so without that the first change is made by a hook too.
Helm deletes a hook's object before it makes it again, so a copy is in force meanwhile. The copy also finds a
faulty spec while the policy is still there. Ties go by name, so its name sorts right after the policy's.
A rollback to the first revision would delete such a policy, so Helm is told to keep it, and hooks delete it.
Argo CD needs none of this, and would never again compare what was a hook.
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

{{- /* The names of this release's policies that are still stored, but no longer in the values. */}}
{{- define "raystamp.droppedPolicies" }}
{{- $dropped := list }}
{{- $installed := lookup "apps/v1" "Deployment" .Release.Namespace (include "raystamp.fullname" .) }}
{{- range $item := dig "metadata" "annotations" "raystamp.io/policy-items" "" $installed | splitList "," | compact }}
{{- range $name := list $item (print $item "--stand-in") }}
{{- if and ($.Capabilities.APIVersions.Has "raystamp.io/v1alpha1") (not (hasKey (default dict $.Values.policies.items) $name)) }}
{{- $stored := lookup "raystamp.io/v1alpha1" "RayPodPolicy" "" $name }}
{{- if eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $stored) $.Release.Name }}
{{- $dropped = append $dropped $name }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson (uniq $dropped) }}
{{- end }}

{{- $hasCRD := .Capabilities.APIVersions.Has "raystamp.io/v1alpha1" }}
{{- $isFirst := and (not $hasCRD) (eq (include "raystamp.isLive" .) "true") }}
{{- range $name, $spec := .Values.policies.items }}
{{- $checksum := toJson $spec | sha256sum }}
{{- $asHook := list $isFirst }}
{{- $isKept := $isFirst }}
{{- with and $hasCRD (lookup "raystamp.io/v1alpha1" "RayPodPolicy" "" $name) }}
{{- $marks := default dict .metadata.annotations }}
{{- $isKept = hasKey $marks "helm.sh/resource-policy" }}
{{- $isClientSide := or (hasPrefix "v3" $.Capabilities.HelmVersion.Version) (not (toJson .metadata.managedFields | contains `"operation":"Apply"`)) }}
{{- if and $isClientSide (ne (get $marks "raystamp.io/checksum") $checksum) (or $.Release.IsInstall (ne (get $marks "raystamp.io/adopted") "true")) }}
{{- $asHook = list false true }}
{{- end }}
{{- end }}
{{- if has true $asHook }}
---
apiVersion: raystamp.io/v1alpha1
kind: RayPodPolicy
metadata:
  name: {{ print $name "--stand-in" | quote }}
  annotations:
    meta.helm.sh/release-name: {{ quote $.Release.Name }}
    helm.sh/hook: {{ ternary "post-rollback" "post-install,post-upgrade" $isFirst }}
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec: {{- toYaml (default dict $spec) | nindent 2 }}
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
    {{- if $isKept }}
    helm.sh/resource-policy: keep
    {{- end }}
    {{- if . }}
    helm.sh/hook: post-install,post-upgrade{{ if $isFirst }},post-rollback{{ end }}
    helm.sh/hook-weight: "2"
    {{- end }}
spec: {{- toYaml (default dict $spec) | nindent 2 }}
{{- end }}
{{- if $isKept }}
{{- include "raystamp.policyDeletion" (list $name "post-delete") }}
{{- include "raystamp.policyDeletion" (list (print $name "--stand-in") "post-delete,post-rollback") }}
{{- end }}
{{- end }}
{{- range include "raystamp.droppedPolicies" . | fromJsonArray }}
{{- include "raystamp.policyDeletion" (list . "post-upgrade,post-rollback") }}
{{- end }}
