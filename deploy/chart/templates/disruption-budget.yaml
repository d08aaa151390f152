{{- /* With one replica, a budget could only block a node's drain. */}}
{{- if gt (include "pgleash.replicas" . | int) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "pgleash.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ int .Values.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "pgleash.selector" . | nindent 6 }}
{{- end }}
