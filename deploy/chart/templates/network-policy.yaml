{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $.Release.Name | quote }}
  labels: {{- include "pgleash.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "pgleash.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  {{- /* A rule with an empty `from` would admit everyone. */}}
  ingress:
    {{- with .agents }}
    - from: {{ toJson . }}
      ports: [{ port: 6432 }, { port: 47852 }]
    {{- end }}
    {{- with .http }}
    - from: {{ toJson . }}
      ports: [{ port: 47852 }]
    {{- end }}
  {{- with .egress }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
