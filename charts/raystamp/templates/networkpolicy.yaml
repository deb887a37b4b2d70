{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "raystamp.metadata" (list . "") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "raystamp.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: webhook}]
      from: {{- toYaml .Values.networkPolicy.apiServerFrom | nindent 8 }}
    - ports: [{port: metrics}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    # The pod of `helm test`.
    - from:
        - podSelector:
            matchLabels: {{- include "raystamp.releaseLabels" . | nindent 14 }}
{{- end }}
