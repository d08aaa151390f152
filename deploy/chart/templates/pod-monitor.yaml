{{- with .Values.metrics.podMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $.Release.Name | quote }}
  labels: {{- merge (include "pgleash.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "pgleash.selector" $ | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ quote .interval }}
      {{- if $.Values.tls.secretName }}
      {{- if not .tlsConfig }}
        {{- fail "metrics.podMonitor.tlsConfig is required with TLS: Prometheus calls a pod by its address, which the certificate does not name" }}
      {{- end }}
      scheme: https
      tlsConfig: {{ toJson .tlsConfig }}
      {{- end }}
{{- end }}
{{- end }}
