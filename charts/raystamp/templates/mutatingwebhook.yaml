{{- /* Every condition guards with has(): an error in one would follow failurePolicy, for any pod. */ -}}
{{- $kinds := include "raystamp.kinds" . | fromJsonArray -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "raystamp.webhookMetadata" . | nindent 2 }}
webhooks:
  {{- /* It comes first, so it is called only for a pod that brings the record itself. */}}
  - name: given-records.raystamp.io
    {{- include "raystamp.webhookCommon" (list . "/mutate") | nindent 4 }}
    # A bill goes by this label, so no pod gets in with it unchecked.
    failurePolicy: {{ ternary "Ignore" "Fail" (eq .Values.mode "audit") }}
    sideEffects: None
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    objectSelector:
      matchExpressions: [{key: raystamp.io/protected, operator: Exists}]
  {{- $labelled := dict "key" "ray.io/cluster" "operator" "Exists" }}
  {{- $cleanup := dict "key" "ray.io/node-type" "operator" "In" "values" (list "redis-cleanup") }}
  {{- /* Label selectors cost the API server far less than CEL, so KubeRay's pods are picked by label alone. */}}
  {{- range $hook := list
    (dict "name" "pods" "labels" (list $labelled (merge (dict "operator" "NotIn") $cleanup)))
    (dict "name" "other-pods" "labels" (list (merge (dict "operator" "DoesNotExist") $labelled)))
    (dict "name" "cleanup-pods" "labels" (list $labelled $cleanup)) }}
  - name: {{ $hook.name }}.raystamp.io
    {{- include "raystamp.webhookCommon" (list $ "/mutate") | nindent 4 }}
    {{- /* A cleanup pod that can't start leaves its cluster stuck in deletion. */}}
    failurePolicy: {{ ternary "Ignore" (include "raystamp.failurePolicy" $) (eq $hook.name "cleanup-pods") }}
    sideEffects: None
    # Another webhook may set the scheduler after us.
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    objectSelector:
      matchExpressions: {{- toYaml $hook.labels | nindent 8 }}
    {{- if or (eq $hook.name "other-pods") (not $.Values.parentByLabel) }}
    matchConditions:
      - name: is-a-ray-pod
        expression: >-
          {{- if $.Values.parentByLabel }}
          has(object.metadata.labels) &&
          {{ prepend $.Values.parentLabels "ray-cluster-name" | toJson }}.exists(key, key in object.metadata.labels) ||
          {{- end }}
          has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(owner,
          owner.kind == 'RayCluster' && (owner.apiVersion.startsWith('ray.io/') || owner.apiVersion.startsWith('cluster.ray.io/')) ||
          owner.kind == 'Job' && has(object.metadata.labels) && ('raystamp.io/submitter' in object.metadata.labels ||
          'ray.io/originated-from-crd' in object.metadata.labels && object.metadata.labels['ray.io/originated-from-crd'] == 'RayJob'))
    {{- end }}
  {{- end }}
  {{- range $kind := $kinds }}
  {{- if $kind.podLabel }}
  {{- $name := printf "%s.kinds" $kind.name }}
  {{- $selector := deepCopy (default dict $kind.podSelector) }}
  {{- $_ := set $selector "matchExpressions" (append (default list $selector.matchExpressions) (dict "key" $kind.podLabel "operator" "Exists")) }}
  - name: {{ $name }}.raystamp.io
    {{- include "raystamp.webhookCommon" (list $ "/mutate") | nindent 4 }}
    failurePolicy: {{ include "raystamp.failurePolicy" $ }}
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    objectSelector: {{- toYaml $selector | nindent 6 }}
  {{- end }}
  {{- end }}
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
      - {apiGroups: [cluster.ray.io], apiVersions: ["*"], resources: [rayclusters], operations: [CREATE, UPDATE], scope: Namespaced}
      {{- /* The webhook `creators` does the same for a new cluster. */}}
      - {apiGroups: [ray.io], apiVersions: ["*"], resources: [rayclusters], operations: {{ ternary "[UPDATE]" "[CREATE, UPDATE]" (not (not .Values.recordCreator)) }}, scope: Namespaced}
    matchConditions:
      - name: has-an-owner
        expression: has(object.metadata.ownerReferences)
  {{- if (include "raystamp.settings" . | fromJson).recordCreator }}
  - name: creators.raystamp.io
    {{- include "raystamp.webhookCommon" (list . "/mutate") | nindent 4 }}
    failurePolicy: {{ include "raystamp.failurePolicy" . }}
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [ray.io], apiVersions: ["*"], resources: [rayclusters, rayjobs, rayservices, raycronjobs], operations: [CREATE], scope: Namespaced}
      {{- range $kinds }}
      {{- if not (include "raystamp.isShared" (list $ .)) }}
      - {{ include "raystamp.kindRule" (list . "CREATE") }}
      {{- end }}
      {{- end }}
  {{- /* Not every object of these kinds runs Ray, so in an outage only one that brings a record of its own has to wait. */}}
  {{- range $hook, $condition := dict "given-creators" "exists(key, %s)" "other-creators" "all(key, !%s)" }}
  {{- with include "raystamp.sharedKindRules" $ }}
  - name: {{ $hook }}.raystamp.io
    {{- include "raystamp.webhookCommon" (list $ "/mutate") | nindent 4 }}
    failurePolicy: {{ ternary (include "raystamp.failurePolicy" $) "Ignore" (eq $hook "given-creators") }}
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules: {{- . | nindent 6 }}
    matchConditions:
      - name: by-its-records
        expression: >-
          ['raystamp.io/creator', 'raystamp.io/workload'].{{ printf $condition "object.metadata.?annotations[?key].hasValue()" }}
  {{- end }}
  {{- end }}
  - name: creator-updates.raystamp.io
    {{- include "raystamp.webhookCommon" (list . "/mutate") | nindent 4 }}
    # It puts back records that an update lost by accident. The admission policy refuses the rest, with no server.
    failurePolicy: Ignore
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [ray.io], apiVersions: ["*"], resources: [rayclusters, rayjobs, rayservices, raycronjobs], operations: [UPDATE], scope: Namespaced}
      {{- range $kinds }}
      - {{ include "raystamp.kindRule" (list . "UPDATE") }}
      {{- end }}
    matchConditions:
      - name: is-not-sent-to-clusters
        expression: "request.kind.kind != 'RayCluster' || !has(object.metadata.ownerReferences)"
      - name: changes-its-records
        expression: {{ include "raystamp.changedRecords" . | printf "size(%s) > 0" | quote }}
  {{- end }}
  {{- if not .Values.tls.clientCAConfigMap }}
  # A replica learns from its own dry-run Leases which addresses the API server calls from.
  - name: callers.raystamp.io
    {{- /* The API server calls /mutate, but keeps separate connections for this spelling, so closing them costs pods nothing. */}}
    {{- include "raystamp.webhookClient" (list . "/mutate/") | nindent 4 }}
    # Gardener stops maintenance for a webhook on Leases that can fail, or that reaches into kube-system.
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE], scope: Namespaced}
    objectSelector:
      matchLabels: {raystamp.io/probe: caller}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
  {{- end }}
