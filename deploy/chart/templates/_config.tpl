{{/* The operator's config, with what the pod decides. */}}
{{- define "pgleash.config" -}}
{{- $config := required "config is required: pass --set-file config=pgleash.toml" .Values.config | fromToml }}
{{- if hasKey $config "Error" }}
  {{- /* The parser's words may quote a secret. */}}
  {{- fail (printf "config is not TOML, at %s: `pgleash check` says more" (regexFind "line [0-9]+" $config.Error)) }}
{{- end }}

{{- $tls := .Values.tls }}
{{- if eq (empty $tls.secretName) (not $tls.plaintext) }}
  {{- fail "set either tls.secretName or tls.plaintext=true" }}
{{- end }}
{{- $listen := omit ($config.listen | default dict) "tls" "unix" }}
{{- $host := eq .Values.listenAddress "::" | ternary "[::]" .Values.listenAddress }}
{{- $_ := set $listen "postgres" (printf "%s:6432" $host) }}
{{- $_ := set $listen "http" (printf "%s:47852" $host) }}
{{- $_ := set $listen "plaintext" $tls.plaintext }}
{{- if $tls.secretName }}
  {{- $_ := set $listen "tls" (dict "cert" "/etc/pgleash-tls/tls.crt" "key" "/etc/pgleash-tls/tls.key") }}
{{- end }}
{{- if $listen.allowed_hosts }}
  {{- $hosts := $listen.allowed_hosts }}
  {{- range list .Release.Name (printf "%s-console" .Release.Name) }}
    {{- $name := printf "%s.%s" . $.Release.Namespace }}
    {{- $hosts = concat $hosts (list . $name (printf "%s.svc" $name) (printf "%s.svc.cluster.local" $name)) }}
  {{- end }}
  {{- $_ := set $listen "allowed_hosts" (uniq $hosts) }}
{{- end }}
{{- $_ := set $config "listen" $listen }}
{{- $_ := set $config "state_dir" "/var/lib/pgleash" }}

{{- if not (include "pgleash.hasVolume" .) }}
  {{- $audit := $config.audit | default dict }}
  {{- if not (dig "stdout" true $audit) }}
    {{- fail "with a state_store the pods have no volume, so a replaced one would lose its audit log: remove audit.stdout = false, or set volume.keep=true" }}
  {{- end }}
  {{- $_ := set $audit "stdout" true }}
  {{- /* The files are only a copy, and would fill the node's disk. */}}
  {{- $_ := set $audit "retention" ($audit.retention | default "1h") }}
  {{- $_ := set $config "audit" $audit }}
{{- end }}
{{- $_ := set $config "log" (merge ($config.log | default dict) (dict "format" "json")) }}
{{- toToml $config }}
{{- end }}

{{/* Each of these two is empty for no. */}}
{{- define "pgleash.hasStore" -}}
{{- if hasKey (fromToml .Values.config) "state_store" }}true{{ end }}
{{- end }}

{{- define "pgleash.hasVolume" -}}
{{- if or .Values.volume.keep (not (include "pgleash.hasStore" .)) }}true{{ end }}
{{- end }}

{{- define "pgleash.replicas" -}}
{{- if kindIs "invalid" .Values.replicas }}{{ include "pgleash.hasVolume" . | empty | ternary 2 1 }}
{{- else }}{{ int .Values.replicas }}{{ end }}
{{- end }}

{{/* A duration of the config, such as "1h 30m", in whole seconds. */}}
{{- define "pgleash.seconds" -}}
{{- $units := dict "^(n|u|µ|mic)" 0.000001 "^(ms|mil)" 0.001 "^s" 1 "^(m$|min)" 60 "^h" 3600 "^d" 86400 "^w" 604800 }}
{{- $sum := 0 }}
{{- range $part := regexFindAll "[0-9.]+ *[^0-9., ]+" (toString .) -1 }}
  {{- range $pattern, $seconds := $units }}
    {{- if regexMatch $pattern (regexFind "[^0-9. ]+" $part) }}
      {{- $sum = mulf (regexFind "[0-9.]+" $part) $seconds | addf $sum }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if not $sum }}{{ fail (printf "config: %v is not a duration such as \"15s\"" .) }}{{ end }}
{{- ceil $sum | int }}
{{- end }}

{{/* Draining takes up a pipeline for 10 s. It then waits for a transaction, or for a statement that waits twice and then runs. */}}
{{- define "pgleash.grace" -}}
{{- $longest := 0 }}
{{- range (fromToml .Values.config).policies }}
  {{- $statement := include "pgleash.seconds" (.timeout | default "15s") | mul 3 }}
  {{- $transaction := include "pgleash.seconds" (.transaction_timeout | default "60s") }}
  {{- $longest = max $longest $statement $transaction }}
{{- end }}
{{- $least := add .Values.preStopSeconds 10 $longest 15 }}
{{- $grace := .Values.terminationGracePeriodSeconds | default $least | int }}
{{- if lt $grace $least }}
  {{- fail (printf "terminationGracePeriodSeconds must be at least %d, or a restart would cut statements off" $least) }}
{{- end }}
{{- $grace }}
{{- end }}
