{{- /* Values that the schema allows one by one, but that contradict each other. */ -}}
{{- with .Values }}
{{- if eq (toString .enabled) "false" }}
{{- fail "enabled=false is for a parent chart: give its dependency on raystamp `condition: raystamp.enabled`" }}
{{- end }}
{{- if and .policies.items (not .policies.enabled) }}
{{- fail "policies.items needs policies.enabled" }}
{{- end }}
{{- if and .hostNetwork (or (eq (int .port) 10250) (eq (int .adminPort) 10250)) }}
{{- fail "hostNetwork: port 10250 is the kubelet's on the host; set port to a free one, such as 9443" }}
{{- end }}
{{- if eq (int .port) (int .adminPort) }}
{{- fail "port and adminPort must differ" }}
{{- end }}
{{- if and .hostNetwork .networkPolicy.enabled }}
{{- fail "networkPolicy.enabled has no effect on hostNetwork pods; turn one of them off" }}
{{- end }}
{{- if and .networkPolicy.enabled (not .networkPolicy.apiServerFrom) }}
{{- fail "networkPolicy.enabled needs networkPolicy.apiServerFrom, or the API server is locked out" }}
{{- end }}
{{- range .watchNamespaces }}
{{- if has . $.Values.webhook.excludeNamespaces }}
{{- fail (printf "the namespace %s is in both watchNamespaces and webhook.excludeNamespaces" .) }}
{{- else if has . (include "raystamp.excludedNamespaces" $ | fromJsonArray) }}
{{- fail (printf "watchNamespaces has raystamp's own namespace %s, which needs webhook.excludeReleaseNamespace=false" .) }}
{{- end }}
{{- end }}
{{- if and .watchNamespaces (not (include "raystamp.roleNamespaces" $ | fromJsonArray)) }}
{{- fail (printf "none of watchNamespaces exists (%s); create one first" (join ", " .watchNamespaces)) }}
{{- end }}
{{- if and .watchNamespaces .test.namespace (not (has .test.namespace .watchNamespaces)) }}
{{- fail "test.namespace must be one of watchNamespaces" }}
{{- end }}
{{- if and .parentLabels (not .parentByLabel) }}
{{- fail "parentLabels has no effect while parentByLabel is false" }}
{{- end }}
{{- if and .sync.enabled (not .policies.enabled) }}
{{- fail "sync.enabled needs policies.enabled" }}
{{- end }}
{{- if and (not .serviceAccount.create) (not .serviceAccount.name) }}
{{- fail "serviceAccount.name is needed when serviceAccount.create is false" }}
{{- end }}
{{- if and (eq .service.ipFamilyPolicy "SingleStack") (gt (len .service.ipFamilies) 1) }}
{{- fail "service.ipFamilies has two families, but service.ipFamilyPolicy is SingleStack" }}
{{- end }}
{{- if and .tls.certManager.issuerRef (or (ne .tls.mode "cert-manager") (not .tls.certManager.issuerRef.name)) }}
{{- fail "tls.certManager.issuerRef needs a name, and tls.mode=cert-manager" }}
{{- end }}
{{- if eq .tls.mode "existingSecret" }}
{{- if not .tls.existingSecret }}
{{- fail "tls.mode=existingSecret needs tls.existingSecret" }}
{{- end }}
{{- if not (or .tls.caBundle .webhook.annotations) }}
{{- fail "tls.mode=existingSecret needs tls.caBundle, or webhook.annotations that have the CA injected" }}
{{- end }}
{{- if and .tls.caBundle (not (contains "BEGIN CERTIFICATE" .tls.caBundle)) }}
{{- fail "tls.caBundle must be PEM, not base64; use --set-file tls.caBundle=ca.crt" }}
{{- end }}
{{- else if or .tls.existingSecret .tls.caBundle }}
{{- fail "tls.existingSecret and tls.caBundle need tls.mode=existingSecret" }}
{{- end }}
{{- end }}
