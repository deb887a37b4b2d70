{{- /*
Keeps forced keys forced on stored pods, with no server. It goes by the record that the webhook wrote on the pod: the label
raystamp.io/protected, and a list of keys and patterns for each map. The label says "all" where the lists didn't fit.
*/ -}}
{{- $heldBack := .Files.Get "files/held-back.yaml" | fromYaml -}}
{{- $own := dict "labels" (list "raystamp.io/protected" "raystamp.io/stamped-as")
  "annotations" (list "raystamp.io/protected-labels" "raystamp.io/protected-annotations" "raystamp.io/sources") -}}
{{ include "raystamp.admissionPolicy" (list . "protected-keys" true) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # An update of the status can change labels too.
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE], scope: Namespaced}
    namespaceSelector: {{- include "raystamp.namespaceSelector" . | nindent 6 }}
    objectSelector:
      matchExpressions: [{key: raystamp.io/protected, operator: Exists}]
  # Nothing below runs for a change of finalizers alone, so no record can keep a pod from going.
  matchConditions:
    - name: someone-else-changes-keys
      expression: >-
        !({{ include "raystamp.isOwnAccount" . }}) &&
        (object.metadata.?labels != oldObject.metadata.?labels || object.metadata.?annotations != oldObject.metadata.?annotations)
  variables:
    - name: protectsAll
      expression: oldObject.metadata.?labels[?'raystamp.io/protected'].orValue('') == 'all'
    {{- range $map := list "labels" "annotations" }}
    {{- $old := printf "variables.old%s" (title $map) }}
    {{- $new := printf "variables.new%s" (title $map) }}
    - name: old{{ title $map }}
      expression: oldObject.metadata.?{{ $map }}.orValue({})
    - name: new{{ title $map }}
      expression: object.metadata.?{{ $map }}.orValue({})
    # raystamp writes no longer lists or patterns than these. A tenant can, and reading them would keep the API server busy.
    - name: {{ $map }}Listed
      expression: oldObject.metadata.?annotations[?'raystamp.io/protected-{{ $map }}'].orValue('').split(',', 513)
    - name: {{ $map }}Patterns
      expression: variables.{{ $map }}Listed.filter(entry, entry.contains('*')).join(',')
    - name: {{ $map }}Regex
      expression: >-
        size(variables.{{ $map }}Patterns) > 2048 || !variables.{{ $map }}Patterns.matches('^[-A-Za-z0-9_./*,]+$') ? '' :
        '^(' + variables.{{ $map }}Patterns.replace('.', '[.]').replace('*', '.*').replace(',', '|') + ')$'
    - name: {{ $map }}NeedSearch
      expression: (variables.protectsAll || variables.{{ $map }}Regex != '') && {{ $new }} != {{ $old }}
    - name: {{ $map }}TooMany
      expression: variables.{{ $map }}NeedSearch && (size({{ $new }}) > 1000 || size({{ $old }}) > 1000)
    # A pattern reaches no held-back key, and KubeRay must always be able to edit its own.
    - name: {{ $map }}Matched
      expression: >-
        !variables.{{ $map }}NeedSearch || variables.{{ $map }}TooMany ? [] :
        ({{ $new }}.filter(key, !(key in {{ $old }})) + {{ $old }}.filter(key, {{ $new }}[?key] != {{ $old }}[?key]))
        .filter(key, variables.protectsAll ? !key.startsWith('ray.io/') :
        key.matches(variables.{{ $map }}Regex) && !key.matches('{{ get $heldBack $map }}'))
    - name: {{ $map }}Changed
      expression: >-
        (variables.{{ $map }}Listed + {{ get $own $map | toJson }}).filter(key, {{ $new }}[?key] != {{ $old }}[?key]) +
        variables.{{ $map }}Matched
    - name: {{ $map }}Source
      expression: >-
        (oldObject.metadata.?annotations[?'raystamp.io/sources'].orValue('').split(',', 513).filter(entry,
        entry.startsWith('{{ trimSuffix "s" $map }}:' + variables.{{ $map }}Changed[0] + '=')).map(entry, entry.split('=', 2)[1]) + [''])[0]
    {{- end }}
  validations:
    {{- range $map := list "labels" "annotations" }}
    - expression: >-
        size(variables.{{ $map }}Changed) == 0 || {{ include "raystamp.isAdministrator" $ }}
      reason: Forbidden
      messageExpression: >-
        'raystamp protects the {{ trimSuffix "s" $map }} ' + variables.{{ $map }}Changed[0] + ' of this pod, ' +
        (variables.protectsAll ? 'and every other key, since the pod has no room for the list of those that a RayPodPolicy or its gang decides' :
        variables.{{ $map }}Source != '' ? 'since the RayPodPolicy ' + variables.{{ $map }}Source + ' decides it' :
        variables.{{ $map }}Changed[0].startsWith('raystamp.io/') ? 'since only raystamp writes it' : 'since a RayPodPolicy or its gang decides it') + '. Only someone who may update RayPodPolicies can change it'
    - expression: >-
        !variables.{{ $map }}TooMany || {{ include "raystamp.isAdministrator" $ }}
      reason: Forbidden
      message: >-
        raystamp protects some {{ $map }} of this pod, and cannot tell which change among more than 1000. Only someone who
        may update RayPodPolicies can change them
    {{- end }}
