{{- /* Takes the root context and extra labels, by which Prometheus or Grafana finds the object. */ -}}
{{- define "raystamp.monitoringMetadata" -}}
{{- $root := first . -}}
name: {{ include "raystamp.fullname" $root | quote }}
namespace: {{ $root.Release.Namespace | quote }}
labels: {{- merge (include "raystamp.labels" $root | fromYaml) (last .) | toYaml | nindent 2 }}
{{- end -}}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "raystamp.monitoringMetadata" (list . .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "raystamp.selectorLabels" . | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "raystamp.monitoringMetadata" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "raystamp.monitoringMetadata" (list . .Values.grafanaDashboard.labels) | nindent 2 }}
data:
  raystamp.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
