global:
  scrape_interval: 2s
  evaluation_interval: 2s

rule_files: [ rules.yml ]

alerting:
  alertmanagers:
    - static_configs: [ targets: [ "alertmanager:9093" ] ]

scrape_configs:
  - job_name: web
    metrics_path: /metrics.txt
    # The label `node` tells Cuelight which node an alert is about.
    static_configs:
      - { targets: [ "engine:8701" ], labels: { node: web-1 } }
      - { targets: [ "engine:8702" ], labels: { node: web-2 } }
