{{- if hasPrefix "system-" .Values.priorityClassName -}}
# Outside kube-system, GKE admits a pod with such a class only under a quota that names it.
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "raystamp.metadata" (list . "") | nindent 2 }}
spec:
  hard: {pods: "1k"}
  scopeSelector:
    matchExpressions: [{scopeName: PriorityClass, operator: In, values: [{{ quote .Values.priorityClassName }}]}]
{{- end }}
