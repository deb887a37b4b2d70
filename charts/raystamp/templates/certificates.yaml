{{- $fullname := include "raystamp.fullname" . -}}
{{- if eq .Values.tls.mode "managed" -}}
# Made here because RBAC can't limit `create` to one name. It has no data, so that upgrades keep what raystamp writes.
apiVersion: v1
kind: Secret
metadata: {{- include "raystamp.metadata" (list . "-ca") | nindent 2 }}
type: Opaque
{{- else if eq .Values.tls.mode "cert-manager" -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "raystamp.metadata" (list . "") | nindent 2 }}
spec:
  secretName: {{ include "raystamp.tlsSecretName" . }}
  dnsNames: [{{ $fullname }}.{{ .Release.Namespace }}.svc]
  privateKey: {algorithm: ECDSA}
  issuerRef: {{ default (dict "name" $fullname) .Values.tls.certManager.issuerRef | toJson }}
{{- if not .Values.tls.certManager.issuerRef }}
---
# A lasting CA, so that a renewed certificate is trusted before the new bundle arrives.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "raystamp.metadata" (list . "") | nindent 2 }}
spec:
  ca: {secretName: {{ $fullname }}-root}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "raystamp.metadata" (list . "-root") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $fullname }}-root
  secretName: {{ $fullname }}-root
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ $fullname }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "raystamp.metadata" (list . "-root") | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
