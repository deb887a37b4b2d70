{{/* The kinds that are turned on, as a JSON list. Each is its preset, if it has one, with the given fields on top. */}}
{{- define "raystamp.kinds" -}}
{{- $presets := .Files.Get "files/presets.yaml" | fromYaml -}}
{{- $given := deepCopy (default dict .Values.parentKinds) -}}
{{- /* A fleet owns its clusters through replica sets. */ -}}
{{- if dig "rayclusterfleet" "enabled" false $given }}
{{- $_ := set $given "rayclusterreplicaset" (set (default dict $given.rayclusterreplicaset) "enabled" true) }}
{{- end }}
{{- $kinds := list -}}
{{- $seen := dict -}}
{{- range $name, $own := $given }}
{{- if (default dict $own).enabled }}
{{- $kind := set (mergeOverwrite (default dict (get $presets $name)) (omit $own "enabled")) "name" $name }}
{{- range $field := list "apiVersion" "kind" "resource" }}
{{- if not (get $kind $field) }}
{{- fail (printf "parentKinds.%s.%s is needed, since %s is not one of the presets: %s" $name $field $name (keys $presets | sortAlpha | join ", ")) }}
{{- end }}
{{- end }}
{{- $group := $kind.apiVersion | splitList "/" | first }}
{{- if or (has $group (list "ray.io" "cluster.ray.io")) (and (eq $group "batch") (eq $kind.kind "Job")) }}
{{- fail (printf "parentKinds.%s.kind: raystamp has rules of its own for this kind" $name) }}
{{- end }}
{{- if and $kind.podSelector (not $kind.podLabel) }}
{{- fail (printf "parentKinds.%s.podSelector needs a podLabel" $name) }}
{{- end }}
{{- $id := printf "%s/%s" $group $kind.kind }}
{{- with get $seen $id }}
{{- fail (printf "parentKinds.%s.kind is declared by parentKinds.%s too" $name .) }}
{{- end }}
{{- $_ := set $seen $id $name }}
{{- $kinds = append $kinds $kind }}
{{- end }}
{{- end }}
{{- toJson $kinds -}}
{{- end -}}

{{/* These take one kind. */}}
{{- define "raystamp.kindGroup" -}}
{{ .apiVersion | splitList "/" | first }}
{{- end -}}

{{- define "raystamp.kindResource" -}}
apiGroups: [{{ include "raystamp.kindGroup" . | quote }}], resources: [{{ quote .resource }}]
{{- end -}}

{{/* The rule of a webhook or an admission policy. Takes a kind and an operation. */}}
{{- define "raystamp.kindRule" -}}
{ {{- include "raystamp.kindResource" (first .) }}, apiVersions: ["*"], operations: [{{ last . }}], scope: Namespaced}
{{- end -}}

{{/* "true" if the values give a kind a podSelector, which means that only some of its objects run Ray. Takes the root context and the kind. */}}
{{- define "raystamp.isShared" -}}
{{- if dig (last .).name "podSelector" false (first .).Values.parentKinds }}true{{ end -}}
{{- end -}}

{{- define "raystamp.sharedKindRules" -}}
{{- $rules := list -}}
{{- range include "raystamp.kinds" . | fromJsonArray }}
{{- if include "raystamp.isShared" (list $ .) }}
{{- $rules = append $rules (include "raystamp.kindRule" (list . "CREATE") | printf "- %s") }}
{{- end }}
{{- end }}
{{- join "\n" $rules -}}
{{- end -}}
