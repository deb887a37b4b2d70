{{- $managed := eq .Values.tls.mode "managed" -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "raystamp.metadata" (list . "") | nindent 2 }}
  annotations:
    {{- /* The next upgrade deletes those that it no longer has. This one may fail before it has deleted its own. */}}
    {{- $dropped := include "raystamp.droppedPolicies" . | fromJsonArray }}
    raystamp.io/policy-items: {{ keys (default dict .Values.policies.items) | concat $dropped | sortAlpha | join "," | quote }}
spec:
  replicas: {{ .Values.replicaCount }}
  # Time for a new pod to reach every API server's view of the Service, before an old one goes or `helm --wait` returns.
  minReadySeconds: 5
  strategy:
    rollingUpdate:
      {{- /* With hostNetwork, an extra pod may find no node with its port free. */}}
      {{- $inPlace := and .Values.hostNetwork (gt (int .Values.replicaCount) 1) }}
      maxUnavailable: {{ ternary 1 0 $inPlace }}
      maxSurge: {{ ternary 0 1 $inPlace }}
  selector:
    matchLabels: {{- include "raystamp.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "raystamp.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "raystamp.serviceAccountName" . | quote }}
      enableServiceLinks: false
      {{- include "raystamp.placement" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "raystamp.selectorLabels" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - name: raystamp
          image: {{ include "raystamp.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen=:{{ .Values.port }}
            - --admin-listen=:{{ .Values.adminPort }}
            - --on-error={{ ternary "deny" "allow" (eq .Values.failurePolicy "Fail") }}
            - --mode={{ .Values.mode }}
            - --namespace={{ .Release.Namespace }}
            - --webhook-configuration={{ include "raystamp.webhookName" . }}
            {{- if $managed }}
            - --ca-secret={{ include "raystamp.fullname" . }}-ca
            - --ca-settle={{ .Values.tls.caSettleSeconds }}s
            {{- else }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- end }}
            {{- if .Values.tls.clientCAConfigMap }}
            - --client-ca=/client-ca/ca.crt
            {{- end }}
            - --parent-by-label={{ .Values.parentByLabel }}
            {{- range .Values.parentLabels }}
            - --parent-label={{ . }}
            {{- end }}
            {{- range include "raystamp.kinds" . | fromJsonArray }}
            - {{ toJson . | printf "--parent-kind=%s" | quote }}
            {{- end }}
            {{- range .Values.watchNamespaces }}
            - --watch-namespace={{ . }}
            {{- end }}
            {{- range .Values.volcanoSchedulers }}
            - --volcano-scheduler={{ . }}
            {{- end }}
            - --pod-groups={{ .Values.podGroups.enabled }}
            - --pod-group-idle={{ .Values.podGroups.idleSeconds }}s
            - --policies={{ .Values.policies.enabled }}
            - --record-creator={{ not (not .Values.recordCreator) }}
            {{- range .Values.webhook.trustedNamespaces }}
            - --trusted-namespace={{ . }}
            {{- end }}
            - --sync={{ .Values.sync.enabled }}
            - --status-events={{ include "raystamp.statusEvents" . | default "false" }}
            {{- with include "raystamp.usageBy" . }}
            - --usage-by={{ . }}
            {{- end }}
            - --lease={{ include "raystamp.fullname" . }}
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: webhook, containerPort: {{ .Values.port }}}
            - {name: metrics, containerPort: {{ .Values.adminPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          {{- $mounts := default list .Values.extraVolumeMounts }}
          {{- $volumes := default list .Values.extraVolumes }}
          {{- with .Values.tls.clientCAConfigMap }}
          {{- $mounts = prepend $mounts (dict "name" "client-ca" "mountPath" "/client-ca" "readOnly" true) }}
          {{- $volumes = prepend $volumes (dict "name" "client-ca" "configMap" (dict "name" .)) }}
          {{- end }}
          {{- if not $managed }}
          {{- $mounts = prepend $mounts (dict "name" "tls" "mountPath" "/tls" "readOnly" true) }}
          {{- $volumes = prepend $volumes (dict "name" "tls" "secret" (dict "secretName" (include "raystamp.tlsSecretName" .))) }}
          {{- end }}
          {{- with $mounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $volumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
