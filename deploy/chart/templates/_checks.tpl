{{/* Refuses a set-up that would forget state, or whose files would not be what the operator meant. */}}
{{- define "pgleash.checks" -}}
{{- $_ := include "pgleash.config" . }}
{{- $hasStore := include "pgleash.hasStore" . }}
{{- if and (not $hasStore) (gt (include "pgleash.replicas" . | int) 1) }}
  {{- fail "several replicas need a state_store in the config, or each would have revocations and budgets of its own" }}
{{- end }}

{{- $onVolume := lookup "apps/v1" "StatefulSet" .Release.Namespace .Release.Name }}
{{- $running := $onVolume | default (lookup "apps/v1" "Deployment" .Release.Namespace .Release.Name) }}
{{- $hadStore := eq (dig "metadata" "annotations" "pgleash/state" "" $running) "postgres" }}
{{- if and $hadStore (not $hasStore) }}
  {{- fail "removing state_store would forget this release's revocations and budgets: put it back" }}
{{- end }}
{{- if $onVolume }}
  {{- /* A pod moves its volume's state into the store before it is ready. */}}
  {{- $status := $onVolume.status }}
  {{- $isCurrent := and (eq (int $status.observedGeneration) (int $onVolume.metadata.generation)) (eq (int $status.updatedReplicas) (int $status.replicas)) }}
  {{- $isMoved := and $hadStore $isCurrent $status.readyReplicas (eq (int $status.readyReplicas) (int $status.replicas)) }}
  {{- $grows := and (le (int $onVolume.spec.replicas) 1) (gt (include "pgleash.replicas" . | int) 1) }}
  {{- if and (not $isMoved) (or $grows (not (include "pgleash.hasVolume" .))) }}
    {{- fail "the revocations and budgets are still on the volume: upgrade with volume.keep=true and replicas=1, wait until the pod is ready, then upgrade without them" }}
  {{- end }}
{{- end }}

{{- $volumes := dict }}
{{- range .Values.extraVolumes }}{{ $_ := set $volumes .name . }}{{ end }}
{{- range .Values.extraVolumeMounts }}
  {{- if hasPrefix "/var/lib/pgleash/" (printf "%s/" (clean .mountPath)) }}
    {{- fail (printf "extraVolumeMounts: %s would hide the state" .mountPath) }}
  {{- end }}
  {{- $volume := get $volumes .name | default dict }}
  {{- if and (or .subPath .subPathExpr) (or $volume.secret $volume.projected $volume.csi) }}
    {{- fail (printf "extraVolumeMounts: a secret under subPath never rotates; mount %s as a whole folder" .name) }}
  {{- end }}
{{- end }}

{{- $names := list "pgleash.toml" }}
{{- range keys (.Values.files | default dict) }}{{ $names = append $names . }}{{ end }}
{{- range .Values.secrets }}{{ $names = append $names .folder }}{{ end }}
{{- if ne (len $names) (len (uniq $names)) }}
  {{- fail "pgleash.toml, files and the folders of secrets each need a name of their own" }}
{{- end }}
{{- end }}
