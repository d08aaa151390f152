{{- define "pgleash.selector" -}}
app.kubernetes.io/name: pgleash
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "pgleash.labels" -}}
{{ include "pgleash.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}
