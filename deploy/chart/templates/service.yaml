apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "pgleash.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "pgleash.selector" . | nindent 4 }}
  ports:
    - { name: postgres, port: {{ int .Values.service.postgresPort }}, targetPort: postgres, appProtocol: tcp }
    - name: {{ .Values.tls.plaintext | ternary "http" "https" }}
      port: {{ int .Values.service.httpPort }}
      targetPort: http
---
# A session of the console is known to one pod. Agents need no affinity, and are spread better without.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-console
  labels: {{- include "pgleash.labels" . | nindent 4 }}
spec:
  sessionAffinity: ClientIP
  sessionAffinityConfig:
    clientIP: { timeoutSeconds: 43200 }
  # It is needed most when a database is down.
  publishNotReadyAddresses: true
  selector: {{- include "pgleash.selector" . | nindent 4 }}
  ports:
    - name: {{ .Values.tls.plaintext | ternary "http" "https" }}
      port: {{ int .Values.service.httpPort }}
      targetPort: http
