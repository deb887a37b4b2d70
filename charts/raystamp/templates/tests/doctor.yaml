{{- if include "raystamp.isLive" . -}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "raystamp.fullname" . }}-doctor
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (dict "app.kubernetes.io/component" "doctor") (include "raystamp.labels" . | fromYaml) | toYaml | nindent 4 }}
  annotations:
    helm.sh/hook: test
    # Kept for its log. Its token dies with the account.
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  restartPolicy: Never
  serviceAccountName: {{ include "raystamp.fullname" . }}-doctor
  enableServiceLinks: false
  {{- include "raystamp.placement" . | nindent 2 }}
  containers:
    - name: doctor
      image: {{ include "raystamp.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args:
        - doctor
        - --namespace={{ include "raystamp.testNamespace" . }}
        - --webhook-configuration={{ include "raystamp.webhookName" . }}
      terminationMessagePolicy: FallbackToLogsOnError
      resources: {{- toYaml .Values.resources | nindent 8 }}
      securityContext: {{- toYaml .Values.securityContext | nindent 8 }}
{{- end }}
