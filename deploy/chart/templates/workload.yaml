{{- include "pgleash.checks" . }}
{{- $hasVolume := include "pgleash.hasVolume" . }}
apiVersion: apps/v1
kind: {{ empty $hasVolume | ternary "Deployment" "StatefulSet" }}
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "pgleash.labels" . | nindent 4 }}
  annotations:
    pgleash/state: {{ include "pgleash.hasStore" . | empty | ternary "volume" "postgres" }}
spec:
  replicas: {{ include "pgleash.replicas" . }}
  selector:
    matchLabels: {{- include "pgleash.selector" . | nindent 6 }}
  {{- if not $hasVolume }}
  minReadySeconds: 5
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  {{- else }}
  serviceName: {{ .Release.Name | quote }}
  # Otherwise a pod that a bad config keeps from starting also holds up the fix.
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- if kindIs "string" .Values.volume.storageClassName }}
        storageClassName: {{ quote .Values.volume.storageClassName }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote .Values.volume.size }}
  {{- end }}
  template: {{- include "pgleash.pod" . | nindent 4 }}
