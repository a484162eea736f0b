global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # One job for each deployment: the alerts add up a job's nodes.
  - job_name: imserver
    authorization:
      credentials_file: admin-key
    static_configs:
      - targets: ["127.0.0.1:8080"]
