{{- /* What `raystamp explain` and `raystamp audit` read, for people who are not administrators. */ -}}
{{- if .Values.rbac.create -}}
{{- $fullname := include "raystamp.fullname" . -}}
{{- $tenants := default dict .Values.tenants -}}
{{- $kinds := include "raystamp.kinds" . | fromJsonArray -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $fullname }}-view
  labels: {{- include "raystamp.labels" . | nindent 4 }}
    {{- if dig "aggregateToView" true $tenants }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices, raycronjobs], verbs: [get, list]}
  - {apiGroups: [cluster.ray.io], resources: [rayclusters], verbs: [get, list]}
  - {apiGroups: [scheduling.volcano.sh, scheduling.run.ai], resources: [podgroups], verbs: [get, list]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads, localqueues], verbs: [get, list]}
  - {apiGroups: [workload.codeflare.dev, mcad.ibm.com], resources: [appwrappers], verbs: [get, list]}
  {{- range $kinds }}
  - { {{- include "raystamp.kindResource" . }}, verbs: [get, list]}
  {{- end }}
{{- if and (or $kinds .Values.watchNamespaces) (dig "aggregateToView" true $tenants) }}
---
# Without the server's settings, a tenant's commands would leave out the pods of these kinds, or ask for more than a pilot has.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $fullname }}-settings
  labels: {{- include "raystamp.labels" . | nindent 4 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ include "raystamp.webhookName" . | quote }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $fullname }}-settings
  labels: {{- include "raystamp.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $fullname }}-settings}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $fullname }}-reader
  labels: {{- include "raystamp.labels" . | nindent 4 }}
rules:
  - {apiGroups: [raystamp.io], resources: [raypodpolicies], verbs: [get, list]}
  - {apiGroups: [scheduling.volcano.sh, scheduling.run.ai], resources: [queues], verbs: [get, list]}
  - {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues, workloadpriorityclasses], verbs: [get]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, list]}
  # Whether a pod is too large for every node, or the nodes are only busy.
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  # The server's settings. Under another name than the default, the commands have to look for them.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    {{- if eq (include "raystamp.webhookName" .) "00-raystamp" }}
    resourceNames: [00-raystamp]
    {{- end }}
    verbs: [get, list]
{{- with $tenants.readerGroups }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $fullname }}-reader
  labels: {{- include "raystamp.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $fullname }}-reader}
subjects:
  {{- range . }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- end }}
