groups:
  - name: web
    rules:
      - alert: TargetDown
        expr: up{job="web"} == 0
        for: 6s
