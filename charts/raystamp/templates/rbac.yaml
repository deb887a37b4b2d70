{{- if .Values.rbac.create -}}
{{- $fullname := include "raystamp.fullname" . -}}
{{- $managed := eq .Values.tls.mode "managed" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $fullname }}
  labels: {{- include "raystamp.labels" . | nindent 4 }}
rules:
  # A pod's parents.
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices, raycronjobs]
    verbs: [get, list, watch]
  - apiGroups: [cluster.ray.io]
    resources: [rayclusters]
    verbs: [get, list, watch]
  # The Job between a submitter pod and its RayJob.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  # A pod joins only a group that exists.
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [get, list, watch]
  # A replica is ready only while its own registration trusts it.{{ if $managed }} It publishes the CA there too.{{ end }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ include "raystamp.webhookName" . | quote }}]
    verbs: [get, list, watch{{ if $managed }}, patch{{ end }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $fullname }}
  labels: {{- include "raystamp.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $fullname }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "raystamp.serviceAccountName" . | quote }}, namespace: {{ quote .Release.Namespace }}}
{{- if $managed }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "raystamp.metadata" (list . "") | nindent 2 }}
rules:
  # Its CA, and no other Secret.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $fullname }}-ca]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "raystamp.metadata" (list . "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $fullname }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "raystamp.serviceAccountName" . | quote }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- end }}
