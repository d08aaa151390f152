# For `promtool test rules`. In each case all is well for half an hour, and then it is not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: up{job="pgleash", instance="a"}
        values: 1x30 0x30
      - series: pgleash_build_info{job="pgleash", instance="a"}
        values: 1x30
    alert_rule_test:
      - { alertname: PgleashDown, eval_time: 30m }
      - alertname: PgleashDown
        eval_time: 55m
        exp_alerts:
          - exp_labels: { job: pgleash, instance: a, severity: critical }
            exp_annotations:
              summary: a does not answer scrapes.

  - interval: 1m
    input_series:
      - series: pgleash_ready{job="pgleash", instance="a"}
        values: 0x30 0x30
      - series: pgleash_draining{job="pgleash", instance="a"}
        values: 1x30 0x30
    alert_rule_test:
      - { alertname: PgleashNotReady, eval_time: 30m }
      - alertname: PgleashNotReady
        eval_time: 55m
        exp_alerts:
          - exp_labels: { job: pgleash, instance: a, severity: critical }
            exp_annotations:
              summary: a cannot answer statements. Its /readyz says why.

  - interval: 1m
    input_series:
      - series: pgleash_audit_failing{job="pgleash", instance="a"}
        values: 0x30 1x30
    alert_rule_test:
      - { alertname: PgleashAuditFailing, eval_time: 30m }
      - alertname: PgleashAuditFailing
        eval_time: 55m
        exp_alerts:
          - exp_labels: { job: pgleash, instance: a, severity: critical }
            exp_annotations:
              summary: a cannot write its audit log, so it answers nothing. Look at its disk.

  - interval: 1m
    input_series:
      - series: pgleash_state_store_up{job="pgleash", instance="a"}
        values: 1x30 0x30
    alert_rule_test:
      - { alertname: PgleashStateStoreDown, eval_time: 30m }
      - alertname: PgleashStateStoreDown
        eval_time: 55m
        exp_alerts:
          - exp_labels: { job: pgleash, instance: a, severity: critical }
            exp_annotations:
              summary: a cannot use its state store, so new revocations do not reach it.

  - interval: 1m
    input_series:
      - series: pgleash_server_up{job="pgleash", instance="a", database="shop", server="replica 1"}
        values: 1x30 0x30
    alert_rule_test:
      - { alertname: PgleashServerDown, eval_time: 30m }
      - alertname: PgleashServerDown
        eval_time: 55m
        exp_alerts:
          - exp_labels: { job: pgleash, instance: a, database: shop, server: replica 1, severity: warning }
            exp_annotations:
              summary: a cannot reach replica 1 of shop.

  - interval: 1m
    input_series:
      - series: pgleash_replica_lag_seconds{job="pgleash", instance="a", database="shop", server="replica 1"}
        values: 8x30 12x30
      - series: pgleash_replica_max_lag_seconds{job="pgleash", instance="a", database="shop", server="replica 1"}
        values: 10x61
    alert_rule_test:
      - { alertname: PgleashReplicaLagging, eval_time: 30m }
      - alertname: PgleashReplicaLagging
        eval_time: 55m
        exp_alerts:
          - exp_labels: { job: pgleash, instance: a, database: shop, server: replica 1, severity: warning }
            exp_annotations:
              summary: replica 1 of shop is past max_replica_lag and gets no reads.

  - interval: 1m
    input_series:
      - series: pgleash_pool_wait_seconds_count{job="pgleash", instance="a", database="shop", door="wire"}
        values: 0+100x30 3100+100x30
      - series: pgleash_pool_wait_seconds_bucket{job="pgleash", instance="a", database="shop", door="wire", le="1.0"}
        values: 0+99x30 3050+80x30
      - series: pgleash_statements_total{job="pgleash", instance="a", database="shop", door="wire", outcome="ok"}
        values: 0+100x30 3100+100x30
    alert_rule_test:
      - { alertname: PgleashPoolWaits, eval_time: 30m }
      - alertname: PgleashPoolWaits
        eval_time: 55m
        exp_alerts:
          - exp_labels: { job: pgleash, database: shop, severity: warning }
            exp_annotations:
              summary: Over 5% of the statements on shop wait more than a second for a backend.

  - interval: 1m
    input_series:
      - series: pgleash_statements_total{job="pgleash", instance="a", database="shop", door="wire", outcome="refused", rule="pool_wait"}
        values: 0+0x30 5+5x30
      - series: pgleash_statements_total{job="pgleash", instance="a", database="shop", door="wire", outcome="refused", rule="read_only"}
        values: 0+5x30 155+5x30
    alert_rule_test:
      - { alertname: PgleashBackPressure, eval_time: 30m }
      - alertname: PgleashBackPressure
        eval_time: 55m
        exp_alerts:
          - exp_labels: { job: pgleash, database: shop, rule: pool_wait, severity: warning }
            exp_annotations:
              summary: Agents on shop keep being told to come back later (pool_wait).

  - interval: 1m
    input_series:
      - series: pgleash_statements_total{job="pgleash", instance="a", database="shop", door="wire", outcome="timeout", rule="timeout"}
        values: 0+1x30 50+20x30
      - series: pgleash_statements_total{job="pgleash", instance="a", database="shop", door="wire", outcome="ok"}
        values: 0+100x30 3100+100x30
    alert_rule_test:
      - { alertname: PgleashTimeouts, eval_time: 30m }
      - alertname: PgleashTimeouts
        eval_time: 55m
        exp_alerts:
          - exp_labels: { job: pgleash, database: shop, severity: warning }
            exp_annotations:
              summary: Over 5% of the statements on shop run into a time limit.

  - interval: 1m
    input_series:
      - series: pgleash_backend_signals_total{job="pgleash", instance="a", signal="cancel", outcome="failed"}
        values: 0+0x30 1+1x30
      - series: pgleash_backend_signals_total{job="pgleash", instance="a", signal="cancel", outcome="delivered"}
        values: 0+9x30 279+9x30
    alert_rule_test:
      - { alertname: PgleashWatchdogFailing, eval_time: 30m }
      - alertname: PgleashWatchdogFailing
        eval_time: 55m
        exp_alerts:
          - exp_labels: { job: pgleash, instance: a, severity: warning }
            exp_annotations:
              summary: a could not stop a query, which may still be running.

  - interval: 1m
    input_series:
      - series: pgleash_logins_total{job="pgleash", instance="a", door="wire", outcome="refused", rule="password"}
        values: 0+5x30 270+120x30
    alert_rule_test:
      - { alertname: PgleashLoginsRefused, eval_time: 30m }
      - alertname: PgleashLoginsRefused
        eval_time: 55m
        exp_alerts:
          - exp_labels: { job: pgleash, rule: password, severity: warning }
            exp_annotations:
              summary: More than one login a second is refused (password).

  - interval: 1m
    input_series:
      - series: process_open_fds{job="pgleash", instance="a"}
        values: 100x30 900x30
      - series: process_max_fds{job="pgleash", instance="a"}
        values: 1024x61
      - series: pgleash_build_info{job="pgleash", instance="a"}
        values: 1x61
    alert_rule_test:
      - { alertname: PgleashDescriptorsLow, eval_time: 30m }
      - alertname: PgleashDescriptorsLow
        eval_time: 55m
        exp_alerts:
          - exp_labels: { job: pgleash, instance: a, severity: warning }
            exp_annotations:
              summary: a has used over 80% of its file descriptors.
