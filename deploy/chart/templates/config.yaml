# A Secret, since a config may spell out a password.
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-config
  labels: {{- include "pgleash.labels" . | nindent 4 }}
data:
  pgleash.toml: {{ include "pgleash.config" . | b64enc }}
  {{- range $name, $text := .Values.files }}
  {{ quote $name }}: {{ b64enc $text | quote }}
  {{- end }}
