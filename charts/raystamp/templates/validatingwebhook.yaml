{{- if or .Values.policies.enabled .Values.podGroups.enabled -}}
{{- $kinds := include "raystamp.kinds" . | fromJsonArray -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- include "raystamp.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: require.raystamp.io
    {{- include "raystamp.webhookCommon" (list . "/validate") | nindent 4 }}
    {{- /* With no policies it only warns about gangs. */}}
    failurePolicy: {{ ternary (include "raystamp.failurePolicy" .) "Ignore" .Values.policies.enabled }}
    sideEffects: None
    rules:
      - apiGroups: [ray.io, cluster.ray.io]
        apiVersions: ["*"]
        resources: [rayclusters, rayjobs, rayservices, raycronjobs]
        operations: [CREATE]
        scope: Namespaced
      {{- range $kinds }}
      {{- if and .podLabel (not (include "raystamp.isShared" (list $ .))) }}
      - {{ include "raystamp.kindRule" (list . "CREATE") }}
      {{- end }}
      {{- end }}
  {{- with include "raystamp.sharedKindRules" . }}
  - name: require-others.raystamp.io
    {{- include "raystamp.webhookCommon" (list $ "/validate") | nindent 4 }}
    # Not every object of these kinds runs Ray.
    failurePolicy: Ignore
    sideEffects: None
    rules: {{- . | nindent 6 }}
  {{- end }}
  - name: require-updates.raystamp.io
    {{- include "raystamp.webhookCommon" (list . "/validate") | nindent 4 }}
    # While raystamp is down, a cluster must still be suspended or scaled, or no capacity could be freed.
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - apiGroups: [ray.io, cluster.ray.io]
        apiVersions: ["*"]
        resources: [rayclusters, rayjobs, rayservices, raycronjobs]
        operations: [UPDATE]
        scope: Namespaced
      {{- range $kinds }}
      {{- if .podLabel }}
      - {{ include "raystamp.kindRule" (list . "UPDATE") }}
      {{- end }}
      {{- end }}
    # Finalizing and deleting never wait for raystamp.
    matchConditions:
      - name: is-not-being-deleted
        expression: "!has(object.metadata.deletionTimestamp)"
      - name: could-change-its-pods
        expression: >-
          ['labels', 'annotations'].exists(map,
          (map in object.metadata ? object.metadata[map] : {}) != (map in oldObject.metadata ? oldObject.metadata[map] : {})) ||
          (has(object.spec) ? object.spec : {}) != (has(oldObject.spec) ? oldObject.spec : {})
  {{- if .Values.policies.enabled }}
  - name: policies.raystamp.io
    {{- include "raystamp.webhookCommon" (list . "/validate") | nindent 4 }}
    # A policy can be installed with raystamp, and fixed while it is down.
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [raystamp.io], apiVersions: ["*"], resources: [raypodpolicies], operations: [CREATE, UPDATE], scope: Cluster}
  {{- end }}
{{- end }}
