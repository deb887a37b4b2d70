{{/* "true" if any controller runs. */}}
{{- define "raystamp.leads" -}}
{{- if or .Values.podGroups.enabled .Values.policies.enabled (include "raystamp.statusEvents" .) (include "raystamp.usageBy" .) }}true{{ end -}}
{{- end -}}

{{/* The server's rights to what tenants own. In a pilot it has them only in watchNamespaces. */}}
{{- define "raystamp.namespacedRules" -}}
# A pod's parents.
- {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices, raycronjobs], verbs: [get, list, watch]}
- {apiGroups: [cluster.ray.io], resources: [rayclusters], verbs: [get, list, watch]}
{{- range include "raystamp.kinds" . | fromJsonArray }}
- { {{- include "raystamp.kindResource" . }}, verbs: [get, list, watch]}
{{- end }}
# The Job between a submitter pod and its RayJob.
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
# A pod joins only a group that exists.
- {apiGroups: [scheduling.volcano.sh, scheduling.run.ai], resources: [podgroups], verbs: [get, list, watch]}
{{- if .Values.podGroups.enabled }}
# The groups that raystamp makes, or keeps up for KubeRay or KAI's grouper.
- {apiGroups: [scheduling.volcano.sh, scheduling.run.ai], resources: [podgroups], verbs: [create, patch, delete]}
{{- end }}
{{- if include "raystamp.leads" . }}
# Who is in each group, and who lives outside it.
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
# Tells a cluster's owner what became of its group, or of a policy.
- {apiGroups: [""], resources: [events], verbs: [create]}
# A policy may copy from the AppWrapper that owns a workload, and that may name its KAI queue.
- {apiGroups: [workload.codeflare.dev, mcad.ibm.com], resources: [appwrappers], verbs: [get, list, watch]}
{{- end }}
{{- if include "raystamp.statusEvents" . }}
# Why a workload doesn't start.
- {apiGroups: [""], resources: [events], verbs: [list]}
- {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [list]}
- {apiGroups: [kueue.x-k8s.io], resources: [localqueues], verbs: [get]}
{{- end }}
{{- if include "raystamp.usageBy" . }}
# The GPUs that pods hold through DRA.
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list]}
{{- end }}
{{- if .Values.sync.enabled }}
# Brings running pods' labels and annotations up to date. An admission policy keeps it to those.
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- end }}
{{- end -}}

{{- define "raystamp.clusterRules" -}}
{{- $managed := eq .Values.tls.mode "managed" -}}
# Whether KAI is installed, and has the queue that a pod is sent to.
- {apiGroups: [scheduling.run.ai], resources: [queues], verbs: [get, list, watch]}
{{- if .Values.podGroups.enabled }}
# No group is made in a queue that is closed, missing or has children.
- {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [get, list, watch]}
# A RuntimeClass's overhead counts towards a group's minResources.
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, list, watch]}
{{- end }}
{{- if not .Values.tls.clientCAConfigMap }}
# Whether a caller's address is an API server's.
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], resourceNames: [kubernetes], verbs: [get]}
{{- end }}
{{- if include "raystamp.leads" . }}
# Policies select and copy from Namespaces, and one may name a queue.
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
{{- end }}
{{- if include "raystamp.statusEvents" . }}
# Why a workload doesn't start.
- {apiGroups: [""], resources: [nodes], verbs: [list]}
- {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues, workloadpriorityclasses], verbs: [get]}
- {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [get, list]}
{{- end }}
{{- if .Values.policies.enabled }}
- {apiGroups: [raystamp.io], resources: [raypodpolicies], verbs: [get, list, watch]}
# Says on each policy whether it is valid.
- {apiGroups: [raystamp.io], resources: [raypodpolicies/status], verbs: [patch]}
{{- end }}
{{- if or .Values.policies.enabled .Values.recordCreator }}
# Whether a Ray object that names an owner comes from that owner's operator.
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- end }}
# A replica is ready only while its own registration trusts it.{{ if $managed }} It publishes the CA there, and an admission policy keeps it to that.{{ end }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [{{ include "raystamp.webhookName" . | quote }}]
  verbs: [get, list, watch{{ if $managed }}, patch{{ end }}]
{{- end -}}

{{/* A role and its binding to the server's account. Takes the root context, a suffix, a namespace or "", and the rules. */}}
{{- define "raystamp.grant" }}
{{- $root := first . }}
{{- $name := printf "%s%s" (include "raystamp.fullname" $root) (index . 1) }}
{{- $kind := ternary "ClusterRole" "Role" (empty (index . 2)) }}
{{- $metadata := dict "name" $name "labels" (include "raystamp.labels" $root | fromYaml) }}
{{- with index . 2 }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- last . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "raystamp.serviceAccountName" $root | quote }}, namespace: {{ quote $root.Release.Namespace }}}
{{- end }}

{{/* In its own namespace. */}}
{{- define "raystamp.ownRules" -}}
{{- if or (include "raystamp.leads" .) (not .Values.tls.clientCAConfigMap) }}
# For the Lease below, and for the dry runs that show the API server's address. RBAC can't limit `create` to one name.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
{{- end }}
{{- if include "raystamp.leads" . }}
# One replica runs the controllers.
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "raystamp.fullname" . | quote }}], verbs: [get, patch]}
{{- end }}
{{- if eq .Values.tls.mode "managed" }}
# Its CA, and no other Secret.
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "raystamp.fullname" . }}-ca], verbs: [get, list, watch, patch]}
{{- end }}
{{- end -}}
