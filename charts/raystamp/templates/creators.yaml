{{- /* Keeps the creator record on stored Ray objects, with no server. */ -}}
{{- if (include "raystamp.settings" . | fromJson).recordCreator -}}
{{ include "raystamp.admissionPolicy" (list . "creators" true) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [ray.io], apiVersions: ["*"], resources: [rayclusters, rayjobs, rayservices, raycronjobs], operations: [UPDATE], scope: Namespaced}
      {{- range include "raystamp.kinds" . | fromJsonArray }}
      - {{ include "raystamp.kindRule" (list . "UPDATE") }}
      {{- end }}
    namespaceSelector: {{- include "raystamp.namespaceSelector" . | nindent 6 }}
  variables:
    - name: changed
      expression: {{ include "raystamp.changedRecords" . | quote }}
    # To scale a RayService, KubeRay replaces all annotations of its cluster, and a fleet's operator copies them down.
    # That must work while raystamp is down.
    - name: isOperatorUpdate
      expression: >-
        request.resource.resource == 'rayclusters' &&
        oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'RayService') &&
        authorizer.group('ray.io').resource('rayservices').subresource('status').namespace(request.namespace).check('update').allowed()
        {{- range include "raystamp.kinds" . | fromJsonArray }} ||
        oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == '{{ .kind }}') &&
        authorizer.group('{{ include "raystamp.kindGroup" . }}').resource('{{ .resource }}').subresource('status').namespace(request.namespace).check('update').allowed()
        {{- end }}
  validations:
    - expression: size(variables.changed) == 0 || variables.isOperatorUpdate || {{ include "raystamp.isAdministrator" . }}
      reason: Forbidden
      messageExpression: >-
        'raystamp protects the annotation ' + variables.changed[0] + ', which records who made this workload. ' +
        'Keep it as it is; only someone who may update RayPodPolicies can change it'
    # While raystamp is up it puts back the record of a copy, whose manifest still has that of the original.
    - expression: >-
        variables.isOperatorUpdate || !object.metadata.?annotations[?'raystamp.io/workload'].hasValue() ||
        !('raystamp.io/workload' in variables.changed) ||
        !oldObject.metadata.?annotations[?'raystamp.io/workload'].orValue('').startsWith(request.kind.kind + '/' + request.name + '/')
      reason: Forbidden
      message: >-
        this update would bill the object to another workload, and raystamp is not there to prevent that. Try again, or remove
        the annotations raystamp.io/creator and raystamp.io/workload from the manifest
    # While raystamp is up it puts these back, since a replace with a manifest from a file means nothing by leaving them out.
    - expression: >-
        size(variables.changed) == 0 || variables.isOperatorUpdate ||
        ['raystamp.io/creator', 'raystamp.io/workload'].exists(key, object.metadata.?annotations[?key].hasValue())
      reason: Forbidden
      message: >-
        raystamp protects the annotations raystamp.io/creator and raystamp.io/workload, which this update would drop. No one
        can remove both; use kubectl apply or patch, which keep them
{{- end }}
