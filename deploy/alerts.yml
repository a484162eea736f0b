groups:
  - name: imserver
    rules:
      - alert: ImserverDown
        expr: up{job=~"imserver.*"} == 0 or imserver_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down or not ready."

      - alert: ImserverShardsWithoutWriter
        expr: sum by (job) (imserver_shards_led) < max by (job) (imserver_shards)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Some shards have no writer, so writes to them are refused."

      - alert: ImserverRequestsUnavailable
        expr: sum by (job) (rate(imserver_request_errors_total{code="unavailable"}[5m])) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Requests are being answered with unavailable."

      - alert: ImserverChatDelayed
        expr: imserver_lane_oldest_seconds{lane="live"} > 10
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Chat deliveries are waiting on {{ $labels.instance }}."

      - alert: ImserverDiskFull
        expr: imserver_disk_free_bytes < imserver_disk_floor_bytes
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses writes until its disk has room."

      - alert: ImserverDiskFilling
        expr: imserver_disk_free_bytes < 4 * imserver_disk_floor_bytes or predict_linear(imserver_disk_free_bytes[6h], 86400) < imserver_disk_floor_bytes
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} is low, or will be full within a day."

      - alert: ImserverLaneBehind
        expr: imserver_lane_oldest_seconds{lane!="live"} > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.lane }} lane of {{ $labels.instance }} is over ten minutes behind."

      - alert: ImserverEventsParked
        expr: imserver_lane_parked > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Events are parked: run imserver parked."

      - alert: ImserverWebhookFailing
        expr: max by (job, endpoint) (imserver_webhook_failing) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The webhook {{ $labels.endpoint }} is being retried, and its events are dropped after a day."

      - alert: ImserverJobStalled
        expr: max by (job) (imserver_jobs_stalled) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An erasure or a deletion gets no further: see Jobs in the console."

      - alert: ImserverWebhooksDropped
        expr: increase(imserver_lane_dropped_total[1h]) > 0 or increase(imserver_webhook_dropped_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Webhooks were dropped after a day of retries."

      - alert: ImserverPushesFailing
        expr: sum by (job, provider) (rate(imserver_push_failures_total{outcome!="gone"}[15m])) > sum by (job, provider) (rate(imserver_push_sent_total[15m]))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Most pushes to {{ $labels.provider }} fail: run imserver push test."

      - alert: ImserverCommitsSlow
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(imserver_commit_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The store of {{ $labels.instance }} is slow."

      - alert: ImserverRedisDown
        expr: imserver_redis_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no Redis, so pushes are slow and Cassandra works harder."

      - alert: ImserverDescriptorsLow
        expr: process_open_fds{job=~"imserver.*"} > 0.8 * process_max_fds
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near its limit of connections."

      - alert: ImserverBackupOverdue
        expr: time() - max_over_time(imserver_last_backup_timestamp_seconds[2d]) > 26 * 3600
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has sent no backup for over a day."
