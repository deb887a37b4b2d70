{{- /* Every condition guards with has(): an error in one would follow failurePolicy, for any pod. */ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "raystamp.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: pods.raystamp.io
    {{- include "raystamp.webhookCommon" (list . "/mutate") | nindent 4 }}
    failurePolicy: {{ include "raystamp.failurePolicy" . }}
    sideEffects: NoneOnDryRun
    # Another webhook may set the scheduler after us.
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    matchConditions:
      - name: is-a-ray-pod
        expression: >-
          {{- if .Values.parentByLabel }}
          has(object.metadata.labels) &&
          {{ concat (list "ray.io/cluster" "ray-cluster-name") .Values.parentLabels | toJson }}.exists(key, key in object.metadata.labels) ||
          {{- end }}
          has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(owner,
          owner.kind == 'RayCluster' && (owner.apiVersion.startsWith('ray.io/') || owner.apiVersion.startsWith('cluster.ray.io/')) ||
          owner.kind == 'Job' && has(object.metadata.labels) && ('raystamp.io/submitter' in object.metadata.labels ||
          'ray.io/originated-from-crd' in object.metadata.labels && object.metadata.labels['ray.io/originated-from-crd'] == 'RayJob'))
  - name: submitter-jobs.raystamp.io
    {{- include "raystamp.webhookCommon" (list . "/mutate") | nindent 4 }}
    failurePolicy: {{ include "raystamp.failurePolicy" . }}
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE], scope: Namespaced}
    matchConditions:
      - name: is-owned-by-a-rayjob
        expression: >-
          has(object.metadata.ownerReferences) &&
          object.metadata.ownerReferences.exists(owner, owner.kind == 'RayJob' && owner.apiVersion.startsWith('ray.io/'))
  - name: clusters.raystamp.io
    {{- include "raystamp.webhookCommon" (list . "/mutate") | nindent 4 }}
    # A missing label is no reason to stop a cluster from being made, scaled or finalized.
    failurePolicy: Ignore
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [ray.io, cluster.ray.io], apiVersions: ["*"], resources: [rayclusters], operations: [CREATE, UPDATE], scope: Namespaced}
    matchConditions:
      - name: has-an-owner
        expression: has(object.metadata.ownerReferences)
