route:
  receiver: cuelight
  group_by: [ alertname ]
  group_wait: 1s
  group_interval: 2s
  # An alert that met a cooldown is tried again this often.
  repeat_interval: 30s

receivers:
  - name: cuelight
    webhook_configs:
      - url: http://engine:8620/v1/alertmanager
        send_resolved: true
        http_config:
          authorization: { credentials_file: /tokens/alertmanager }
