global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # /metrics needs no API key.
  - job_name: tokenmill
    static_configs:
      - targets: ["127.0.0.1:8000"]
