{{- if .Values.rbac.create -}}
{{- $fullname := include "raystamp.fullname" . -}}
{{- $managed := eq .Values.tls.mode "managed" -}}
{{- $leads := or .Values.podGroups.enabled .Values.policies.enabled (include "raystamp.statusEvents" .) (include "raystamp.usageBy" .) -}}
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
  {{- range include "raystamp.kinds" . | fromJsonArray }}
  - { {{- include "raystamp.kindResource" . }}, verbs: [get, list, watch]}
  {{- end }}
  # The Job between a submitter pod and its RayJob.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  # A pod joins only a group that exists.
  - apiGroups: [scheduling.volcano.sh, scheduling.run.ai]
    resources: [podgroups]
    verbs: [get, list, watch]
  {{- if .Values.podGroups.enabled }}
  # The groups that raystamp makes. It writes no others.
  - apiGroups: [scheduling.volcano.sh, scheduling.run.ai]
    resources: [podgroups]
    verbs: [create, patch, delete]
  # No group is made in a queue that is closed, missing or has children.
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues]
    verbs: [get, list, watch]
  # A RuntimeClass's overhead counts towards a group's minResources.
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch]
  {{- end }}
  {{- if $leads }}
  # Who is in each group, and who lives outside it.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- end }}
  {{- if not .Values.tls.clientCAConfigMap }}
  # Whether a caller's address is a tenant's pod or an API server.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [get]
  {{- end }}
  # Whether KAI is installed, and has the queue that a pod is sent to.
  - apiGroups: [scheduling.run.ai]
    resources: [queues]
    verbs: [get, list, watch]
  {{- if $leads }}
  # Tells a cluster's owner what became of its group, or of a policy.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # A policy may copy from the AppWrapper that owns a workload, and that may name its KAI queue.
  - apiGroups: [workload.codeflare.dev, mcad.ibm.com]
    resources: [appwrappers]
    verbs: [get, list, watch]
  # Policies select and copy from Namespaces, and one may name a queue.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  {{- end }}
  {{- if include "raystamp.statusEvents" . }}
  # Why a workload doesn't start.
  - apiGroups: [""]
    resources: [events, nodes]
    verbs: [list]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [list]
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, localqueues, workloadpriorityclasses]
    verbs: [get]
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues]
    verbs: [get, list]
  {{- end }}
  {{- if include "raystamp.usageBy" . }}
  # The GPUs that pods hold through DRA.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [list]
  {{- end }}
  {{- if .Values.policies.enabled }}
  # Policies.
  - apiGroups: [raystamp.io]
    resources: [raypodpolicies]
    verbs: [get, list, watch]
  # Says on each policy whether it is valid.
  - apiGroups: [raystamp.io]
    resources: [raypodpolicies/status]
    verbs: [patch]
  {{- end }}
  {{- if or .Values.policies.enabled (include "raystamp.settings" . | fromJson).recordCreator }}
  # Whether a Ray object that names an owner comes from that owner's operator.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}
  {{- if .Values.sync.enabled }}
  # Brings running pods' labels and annotations up to date. An admission policy keeps it to those.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  {{- end }}
  # A replica is ready only while its own registration trusts it.{{ if $managed }} It publishes the CA there, and an admission policy keeps it to that.{{ end }}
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
{{- if or $managed $leads (not .Values.tls.clientCAConfigMap) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "raystamp.metadata" (list . "") | nindent 2 }}
rules:
  {{- if or $leads (not .Values.tls.clientCAConfigMap) }}
  # For the Lease below, and for the dry runs that show the API server's address. RBAC can't limit `create` to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  {{- end }}
  {{- if $leads }}
  # One replica runs the controllers.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $fullname }}]
    verbs: [get, patch]
  {{- end }}
  {{- if $managed }}
  # Its CA, and no other Secret.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $fullname }}-ca]
    verbs: [get, list, watch, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "raystamp.metadata" (list . "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $fullname }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "raystamp.serviceAccountName" . | quote }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- end }}
