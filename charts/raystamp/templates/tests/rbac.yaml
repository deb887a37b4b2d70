{{- /* The server's account can never create pods, so the test has one of its own for as long as it runs. */ -}}
{{- define "raystamp.testMetadata" -}}
labels: {{- include "raystamp.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: test
  helm.sh/hook-weight: "-1"
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end -}}
{{- if include "raystamp.isLive" . -}}
{{- $name := printf "%s-doctor" (include "raystamp.fullname" .) -}}
{{- $target := include "raystamp.testNamespace" . -}}
{{- $grants := list
  (dict "kind" "ClusterRole" "name" $name)
  (dict "kind" "Role" "name" $name "namespace" .Release.Namespace)
  (dict "kind" "Role" "name" (printf "%s-probe" $name) "namespace" $target) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  {{- include "raystamp.testMetadata" . | nindent 2 }}
{{- range $grants }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata:
  {{- pick . "name" "namespace" | toYaml | nindent 2 }}
  {{- include "raystamp.testMetadata" $ | nindent 2 }}
rules:
  {{- if eq .kind "ClusterRole" }}
  # The bundle and the selector, and the labels that the selector is checked against.
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [{{ include "raystamp.webhookName" $ | quote }}], verbs: [get]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [{{ quote $target }}], verbs: [get]}
  # Whether the admission policies are in place.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: {{ (include "raystamp.settings" $ | fromJson).admissionPolicies | toJson }}
    verbs: [get]
  {{- else if eq .name $name }}
  # The way from the Service to the pods.
  - {apiGroups: [""], resources: [services], resourceNames: [{{ include "raystamp.fullname" $ | quote }}], verbs: [get]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
  {{- else }}
  # A dry run needs the same right as a real create.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  {{- pick . "name" "namespace" | toYaml | nindent 2 }}
  {{- include "raystamp.testMetadata" $ | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
