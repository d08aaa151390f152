{{- define "pgleash.pod" -}}
{{- $scheme := .Values.tls.plaintext | ternary "HTTP" "HTTPS" -}}
metadata:
  labels: {{- merge (include "pgleash.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 4 }}
  annotations:
    # A changed config replaces the pods. Secrets and certificates are taken up in place.
    checksum/config: {{ list (include "pgleash.config" .) .Values.files | toJson | sha256sum | quote }}
    {{- if .Values.metrics.annotations }}
    prometheus.io/scrape: "true"
    prometheus.io/port: "47852"
    prometheus.io/scheme: {{ lower $scheme }}
    {{- end }}
    {{- with .Values.podAnnotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  serviceAccountName: {{ .Release.Name | quote }}
  automountServiceAccountToken: {{ .Values.serviceAccount.mountToken }}
  enableServiceLinks: false
  terminationGracePeriodSeconds: {{ include "pgleash.grace" . }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    # Otherwise each mount would open the audit files to the group.
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: { type: RuntimeDefault }
  topologySpreadConstraints:
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "pgleash.selector" $ | nindent 10 }}
    {{- end }}
  {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  containers:
    - name: pgleash
      image: {{ required "image is required: build deploy/Dockerfile, push it, and pass --set image=NAME:TAG" .Values.image | quote }}
      imagePullPolicy: {{ .Values.imagePullPolicy }}
      args: [serve, --config, /etc/pgleash/pgleash.toml, --threads, "{{ int .Values.threads }}"]
      {{- with .Values.env }}
      env: {{- toYaml . | nindent 8 }}
      {{- end }}
      ports:
        - { name: postgres, containerPort: 6432 }
        - { name: http, containerPort: 47852 }
      # A database that is down is no reason to restart.
      startupProbe:
        httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
        periodSeconds: 2
        failureThreshold: 60
      livenessProbe:
        httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
        timeoutSeconds: 5
        failureThreshold: 6
      # One database that is down must not take the others out of the Service.
      readinessProbe:
        httpGet: { path: "/readyz?any", port: http, scheme: {{ $scheme }} }
        periodSeconds: 3
        timeoutSeconds: 2
      lifecycle:
        preStop:
          sleep: { seconds: {{ int .Values.preStopSeconds }} }
      resources: {{ toJson .Values.resources }}
      securityContext:
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
      # Whole folders: the kubelet never updates a file under subPath.
      volumeMounts:
        - { name: state, mountPath: /var/lib/pgleash }
        - { name: config, mountPath: /etc/pgleash, readOnly: true }
        {{- range $index, $secret := .Values.secrets }}
        - { name: secret-{{ $index }}, mountPath: /etc/pgleash/{{ $secret.folder }}, readOnly: true }
        {{- end }}
        {{- if .Values.tls.secretName }}
        - { name: tls, mountPath: /etc/pgleash-tls, readOnly: true }
        {{- end }}
        {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 8 }}{{ end }}
  volumes:
    {{- if not (include "pgleash.hasVolume" .) }}
    - { name: state, emptyDir: {} }
    {{- end }}
    - name: config
      secret: { secretName: {{ .Release.Name }}-config, defaultMode: 0440 }
    {{- range $index, $secret := .Values.secrets }}
    - name: secret-{{ $index }}
      secret:
        secretName: {{ quote $secret.name }}
        defaultMode: 0440
        {{- with get $secret "keys" }}
        items:
          {{- range . }}
          - { key: {{ quote . }}, path: {{ quote . }} }
          {{- end }}
        {{- end }}
    {{- end }}
    {{- with .Values.tls.secretName }}
    - name: tls
      secret: { secretName: {{ quote . }}, defaultMode: 0440 }
    {{- end }}
    {{- with .Values.extraVolumes }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}
