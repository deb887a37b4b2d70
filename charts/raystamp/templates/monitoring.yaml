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
    # The label `namespace` of raystamp_held is the pods', and not raystamp's own.
    - {port: metrics, interval: {{ .Values.serviceMonitor.interval }}, honorLabels: true}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "raystamp.monitoringMetadata" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.grafanaDashboard.enabled }}
{{- $labels := list }}
{{- range include "raystamp.usageBy" . | default "namespace" | splitList "," }}
{{- $labels = append $labels (ternary . (printf "label_%s" (regexReplaceAll "[^A-Za-z0-9]" . "_")) (eq . "namespace")) }}
{{- end }}
{{- $by := join ", " $labels }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "raystamp.monitoringMetadata" (list . .Values.grafanaDashboard.labels) | nindent 2 }}
data:
  raystamp.json: | {{- .Files.Get "files/dashboard.json" | replace "by (namespace, resource)" (printf "by (%s, resource)" $by) | nindent 4 }}
{{- end }}
