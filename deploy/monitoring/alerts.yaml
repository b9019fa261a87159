# Alert rules for Prometheus. Each has a section in docs/runbook.md.
groups:
  - name: snowbridge
    rules:
      - alert: SnowbridgeGone
        expr: up == 0 and on (job, instance) max_over_time(snowbridge_info[1d])
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook: docs/runbook.md#snowbridgegone
      - alert: SnowbridgeStuck
        expr: snowbridge_state{state="stuck"} == 1
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} is stuck."
          runbook: docs/runbook.md#snowbridgestuck
      - alert: SnowbridgeRouteWaits
        expr: snowbridge_route_stuck == 1 unless on (job, instance) snowbridge_state{state="stuck"} == 1
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "The target of route {{ $labels.route }} takes nothing, so a buffer is filling."
          runbook: docs/runbook.md#snowbridgeroutewaits
      - alert: SnowbridgeFailures
        expr: >-
          sum by (job) (rate(snowbridge_failures_total[10m]))
          / sum by (job) (rate(snowbridge_messages_read_total[10m])) > 0.01
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "Over 1% of the messages fail."
          runbook: docs/runbook.md#snowbridgefailures
      - alert: SnowbridgeNewCause
        expr: >-
          sum by (job, cause, kind, schema, path, rule) (snowbridge_failures_total) >= 10
          unless on (job, cause) sum by (job, cause) (max_over_time(snowbridge_failures_total[1d] offset 1h)) >= 10
        labels: { severity: ticket }
        annotations:
          summary: "Messages fail for the new cause {{ $labels.cause }}."
          runbook: docs/runbook.md#snowbridgenewcause
      - alert: SnowbridgeBehind
        expr: snowbridge_source_lag_seconds > 900 or snowbridge_buffer_oldest_age_seconds > 900
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} is over 15 minutes behind."
          runbook: docs/runbook.md#snowbridgebehind
      - alert: SnowbridgeKafkaLagGrows
        expr: >-
          sum by (job, topic) (snowbridge_kafka_offset_lag) > 10000
          and sum by (job, topic) (snowbridge_kafka_offset_lag)
          > sum by (job, topic) (snowbridge_kafka_offset_lag offset 10m)
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: "The lag in the topic {{ $labels.topic }} keeps growing."
          runbook: docs/runbook.md#snowbridgekafkalaggrows
      - alert: SnowbridgeBufferFills
        expr: snowbridge_buffer_bytes / snowbridge_buffer_max_bytes > 0.8
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "A buffer of {{ $labels.instance }} is over 80% full."
          runbook: docs/runbook.md#snowbridgebufferfills
      - alert: SnowbridgeBufferDamaged
        # Damage is often found at a start, before the first scrape, so that the counter is never seen to rise.
        expr: >-
          increase(snowbridge_buffer_damaged_rows_total[1h]) > 0
          or (snowbridge_buffer_damaged_rows_total > 0 unless snowbridge_buffer_damaged_rows_total offset 1h)
        labels: { severity: page }
        annotations:
          summary: "A buffer of {{ $labels.instance }} has rows that cannot be read."
          runbook: docs/runbook.md#snowbridgebufferdamaged
      - alert: SnowbridgeCollectorRefuses
        expr: >-
          sum by (job) (rate(snowbridge_collector_requests_total{status=~"5.."}[5m]))
          / sum by (job) (rate(snowbridge_collector_requests_total[5m])) > 0.01
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "The collector turns away over 1% of its requests."
          runbook: docs/runbook.md#snowbridgecollectorrefuses
      - alert: SnowbridgeCollectorSlow
        expr: >-
          histogram_quantile(0.99, sum by (job, le) (rate(snowbridge_collector_request_seconds_bucket[5m]))) > 2.5
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "One request in a hundred waits over 2.5 s for its answer."
          runbook: docs/runbook.md#snowbridgecollectorslow
      - alert: SnowbridgeWorkersDie
        expr: increase(snowbridge_workers_replaced_total[15m]) > 3
        labels: { severity: ticket }
        annotations:
          summary: "Workers of {{ $labels.instance }} keep dying."
          runbook: docs/runbook.md#snowbridgeworkersdie
      - alert: SnowbridgeConfigStale
        expr: snowbridge_config_is_stale == 1
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} has refused its new config."
          runbook: docs/runbook.md#snowbridgeconfigstale
