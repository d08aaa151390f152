# Alert rules for Prometheus. They fit any job name. docs/monitoring.md describes the metrics.
groups:
  - name: pgleash
    rules:
      - alert: PgleashDown
        expr: up == 0 and on (job, instance) max_over_time(pgleash_build_info[1d])
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: PgleashNotReady
        expr: pgleash_ready == 0 unless pgleash_draining == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot answer statements. Its /readyz says why."

      - alert: PgleashAuditFailing
        expr: pgleash_audit_failing == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write its audit log, so it answers nothing. Look at its disk."

      - alert: PgleashStateStoreDown
        expr: pgleash_state_store_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use its state store, so new revocations do not reach it."

      - alert: PgleashServerDown
        expr: pgleash_server_up == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach {{ $labels.server }} of {{ $labels.database }}."

      - alert: PgleashReplicaLagging
        expr: pgleash_replica_lag_seconds > pgleash_replica_max_lag_seconds
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.server }} of {{ $labels.database }} is past max_replica_lag and gets no reads."

      - alert: PgleashPoolWaits
        expr: |-
          sum by (job, database) (rate(pgleash_pool_wait_seconds_count[5m]))
          - sum by (job, database) (rate(pgleash_pool_wait_seconds_bucket{le=~"1|1.0"}[5m]))
          > 0.05 * sum by (job, database) (rate(pgleash_statements_total[5m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 5% of the statements on {{ $labels.database }} wait more than a second for a backend."

      - alert: PgleashBackPressure
        expr: sum by (job, database, rule) (rate(pgleash_statements_total{rule=~"pool_wait|replica_lag"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Agents on {{ $labels.database }} keep being told to come back later ({{ $labels.rule }})."

      - alert: PgleashTimeouts
        expr: |-
          sum by (job, database) (rate(pgleash_statements_total{outcome="timeout"}[5m]))
          > 0.05 * sum by (job, database) (rate(pgleash_statements_total[5m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 5% of the statements on {{ $labels.database }} run into a time limit."

      - alert: PgleashWatchdogFailing
        expr: sum by (job, instance) (increase(pgleash_backend_signals_total{outcome="failed"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} could not stop a query, which may still be running."

      - alert: PgleashLoginsRefused
        expr: sum by (job, rule) (rate(pgleash_logins_total{outcome="refused"}[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "More than one login a second is refused ({{ $labels.rule }})."

      - alert: PgleashDescriptorsLow
        expr: process_open_fds > 0.8 * process_max_fds and on (job, instance) pgleash_build_info
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has used over 80% of its file descriptors."
