# For promtool test rules. In each case the deployment "bad" must fire and "good" must not.
rule_files: [../alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'imserver_ready{job="imserver-bad", instance="bad"}', values: 0x200}
      - {series: 'imserver_ready{job="imserver-good", instance="good"}', values: 1x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: ImserverDown
        exp_alerts:
          - exp_labels: {job: imserver-bad, severity: critical, instance: bad}
            exp_annotations: {summary: "bad is down or not ready."}
  - interval: 1m
    input_series:
      - {series: 'imserver_shards_led{job="imserver-bad", instance="bad"}', values: 3x200}
      - {series: 'imserver_shards_led{job="imserver-good", instance="good"}', values: 4x200}
      - {series: 'imserver_shards{job="imserver-bad", instance="bad"}', values: 4x200}
      - {series: 'imserver_shards{job="imserver-good", instance="good"}', values: 4x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: ImserverShardsWithoutWriter
        exp_alerts:
          - exp_labels: {job: imserver-bad, severity: critical}
            exp_annotations: {summary: "Some shards have no writer, so writes to them are refused."}
  - interval: 1m
    input_series:
      - {series: 'imserver_request_errors_total{job="imserver-bad", instance="bad", code="unavailable"}', values: 0+60x200}
      - {series: 'imserver_request_errors_total{job="imserver-good", instance="good", code="unavailable"}', values: 0+1x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: ImserverRequestsUnavailable
        exp_alerts:
          - exp_labels: {job: imserver-bad, severity: critical}
            exp_annotations: {summary: "Requests are being answered with unavailable."}
  - interval: 1m
    input_series:
      - {series: 'imserver_lane_oldest_seconds{job="imserver-bad", instance="bad", lane="live"}', values: 30x200}
      - {series: 'imserver_lane_oldest_seconds{job="imserver-good", instance="good", lane="live"}', values: 1x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: ImserverChatDelayed
        exp_alerts:
          - exp_labels: {job: imserver-bad, severity: critical, instance: bad, lane: live}
            exp_annotations: {summary: "Chat deliveries are waiting on bad."}
  - interval: 1m
    input_series:
      - {series: 'imserver_disk_free_bytes{job="imserver-bad", instance="bad"}', values: 9x200}
      - {series: 'imserver_disk_free_bytes{job="imserver-good", instance="good"}', values: 11x200}
      - {series: 'imserver_disk_floor_bytes{job="imserver-bad", instance="bad"}', values: 10x200}
      - {series: 'imserver_disk_floor_bytes{job="imserver-good", instance="good"}', values: 10x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: ImserverDiskFull
        exp_alerts:
          - exp_labels: {job: imserver-bad, severity: critical, instance: bad}
            exp_annotations: {summary: "bad refuses writes until its disk has room."}
  - interval: 1m
    input_series:
      - {series: 'imserver_disk_free_bytes{job="imserver-bad", instance="bad"}', values: 1000-1x200}
      - {series: 'imserver_disk_free_bytes{job="imserver-good", instance="good"}', values: 1000x200}
      - {series: 'imserver_disk_floor_bytes{job="imserver-bad", instance="bad"}', values: 10x200}
      - {series: 'imserver_disk_floor_bytes{job="imserver-good", instance="good"}', values: 10x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: ImserverDiskFilling
        exp_alerts:
          - exp_labels: {job: imserver-bad, severity: warning, instance: bad}
            exp_annotations: {summary: "The disk of bad is low, or will be full within a day."}
  - interval: 1m
    input_series:
      - {series: 'imserver_lane_oldest_seconds{job="imserver-bad", instance="bad", lane="bulk"}', values: 900x200}
      - {series: 'imserver_lane_oldest_seconds{job="imserver-good", instance="good", lane="bulk"}', values: 60x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: ImserverLaneBehind
        exp_alerts:
          - exp_labels: {job: imserver-bad, severity: warning, instance: bad, lane: bulk}
            exp_annotations: {summary: "The bulk lane of bad is over ten minutes behind."}
  - interval: 1m
    input_series:
      - {series: 'imserver_lane_parked{job="imserver-bad", instance="bad"}', values: 1x200}
      - {series: 'imserver_lane_parked{job="imserver-good", instance="good"}', values: 0x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: ImserverEventsParked
        exp_alerts:
          - exp_labels: {job: imserver-bad, severity: warning, instance: bad}
            exp_annotations: {summary: "Events are parked: run imserver parked."}
  - interval: 1m
    input_series:
      - {series: 'imserver_lane_dropped_total{job="imserver-bad", instance="bad"}', values: 0+1x200}
      - {series: 'imserver_lane_dropped_total{job="imserver-good", instance="good"}', values: 5x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: ImserverWebhooksDropped
        exp_alerts:
          - exp_labels: {job: imserver-bad, severity: warning, instance: bad}
            exp_annotations: {summary: "Webhooks were dropped after a day of retries."}
  - interval: 1m
    input_series:
      - {series: 'imserver_commit_seconds_bucket{job="imserver-bad", instance="bad", le="0.256"}', values: 0x200}
      - {series: 'imserver_commit_seconds_bucket{job="imserver-good", instance="good", le="0.256"}', values: 0+9x200}
      - {series: 'imserver_commit_seconds_bucket{job="imserver-bad", instance="bad", le="1.024"}', values: 0+9x200}
      - {series: 'imserver_commit_seconds_bucket{job="imserver-good", instance="good", le="1.024"}', values: 0+9x200}
      - {series: 'imserver_commit_seconds_bucket{job="imserver-bad", instance="bad", le="+Inf"}', values: 0+9x200}
      - {series: 'imserver_commit_seconds_bucket{job="imserver-good", instance="good", le="+Inf"}', values: 0+9x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: ImserverCommitsSlow
        exp_alerts:
          - exp_labels: {job: imserver-bad, severity: warning, instance: bad}
            exp_annotations: {summary: "The store of bad is slow."}
  - interval: 1m
    input_series:
      - {series: 'imserver_redis_up{job="imserver-bad", instance="bad"}', values: 0x200}
      - {series: 'imserver_redis_up{job="imserver-good", instance="good"}', values: 1x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: ImserverRedisDown
        exp_alerts:
          - exp_labels: {job: imserver-bad, severity: warning, instance: bad}
            exp_annotations: {summary: "bad has no Redis, so pushes are slow and Cassandra works harder."}
  - interval: 1m
    input_series:
      - {series: 'process_open_fds{job="imserver-bad", instance="bad"}', values: 90x200}
      - {series: 'process_open_fds{job="imserver-good", instance="good"}', values: 10x200}
      - {series: 'process_max_fds{job="imserver-bad", instance="bad"}', values: 100x200}
      - {series: 'process_max_fds{job="imserver-good", instance="good"}', values: 100x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: ImserverDescriptorsLow
        exp_alerts:
          - exp_labels: {job: imserver-bad, severity: warning, instance: bad}
            exp_annotations: {summary: "bad is near its limit of connections."}
  - interval: 1m
    input_series:
      - {series: 'imserver_last_backup_timestamp_seconds{job="imserver-bad", instance="bad"}', values: -99999x200}
      - {series: 'imserver_last_backup_timestamp_seconds{job="imserver-good", instance="good"}', values: 0x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: ImserverBackupOverdue
        exp_alerts:
          - exp_labels: {job: imserver-bad, severity: warning, instance: bad}
            exp_annotations: {summary: "bad has sent no backup for over a day."}
  - interval: 1m
    input_series:
      - {series: 'imserver_push_failures_total{job="imserver", provider="apns", outcome="retry"}', values: 0+5x200}
      - {series: 'imserver_push_sent_total{job="imserver", provider="apns"}', values: 0x200}
      - {series: 'imserver_push_failures_total{job="imserver", provider="fcm", outcome="retry"}', values: 0+1x200}
      - {series: 'imserver_push_failures_total{job="imserver", provider="fcm", outcome="gone"}', values: 0+50x200}
      - {series: 'imserver_push_sent_total{job="imserver", provider="fcm"}', values: 0+5x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: ImserverPushesFailing
        exp_alerts:
          - exp_labels: {job: imserver, severity: warning, provider: apns}
            exp_annotations: {summary: "Most pushes to apns fail: run imserver push test."}
  - interval: 1m
    input_series:
      - {series: 'imserver_webhook_failing{job="imserver-bad", instance="a", endpoint="crm"}', values: 1x200}
      - {series: 'imserver_webhook_failing{job="imserver-bad", instance="b", endpoint="crm"}', values: 1x200}
      - {series: 'imserver_webhook_failing{job="imserver-good", instance="good", endpoint="crm"}', values: 0x175 1x25}
    alert_rule_test:
      - eval_time: 3h
        alertname: ImserverWebhookFailing
        exp_alerts:
          - exp_labels: {job: imserver-bad, severity: warning, endpoint: crm}
            exp_annotations: {summary: "The webhook crm is being retried, and its events are dropped after a day."}
  - interval: 1m
    input_series:
      - {series: 'imserver_jobs_stalled{job="imserver-bad", instance="bad"}', values: 2x200}
      - {series: 'imserver_jobs_stalled{job="imserver-good", instance="good"}', values: 0x200}
    alert_rule_test:
      - eval_time: 3h
        alertname: ImserverJobStalled
        exp_alerts:
          - exp_labels: {job: imserver-bad, severity: warning}
            exp_annotations: {summary: "An erasure or a deletion gets no further: see Jobs in the console."}
