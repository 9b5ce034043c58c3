# Alerts on the engine itself, for a scrape job named cuelight. Route them to a person.
# docs/troubleshooting.md says what to do about each.
groups:
  - name: cuelight
    rules:
      - alert: CuelightDown
        expr: up{job="cuelight"} == 0
        for: 2m
        annotations: { summary: "The engine at {{ $labels.instance }} does not answer." }
      - alert: CuelightHasNoOwner
        expr: max by (job) (cuelight_owner) == 0
        for: 1m
        annotations: { summary: "No engine decides, so nothing is remedied." }
      - alert: CuelightNotReady
        expr: cuelight_ready == 0
        for: 2m
        annotations: { summary: "The engine at {{ $labels.instance }} cannot act. Its /readyz says why." }
      - alert: CuelightBehind
        expr: cuelight_lag_seconds > 60 and cuelight_lag_messages > 0
        for: 5m
        annotations: { summary: "Events wait for over a minute." }
      - alert: CuelightWorkersBusy
        expr: cuelight_open_runs{state="running"} >= ignoring (state) cuelight_workers and ignoring (state) cuelight_open_runs{state="queued"} > 0
        for: 15m
        annotations: { summary: "Every worker is busy and runs are queued. Operations may be hanging." }
      - alert: CuelightConnectionDown
        expr: cuelight_connection_up == 0
        for: 10m
        annotations: { summary: "The policy {{ $labels.policy }} cannot reach its service." }
      - alert: CuelightHalted
        expr: increase(cuelight_notices_total{cause="halted"}[15m]) > 0
        annotations: { summary: "A guard has stopped its triggers after repeated failures." }
      - alert: CuelightLostInput
        expr: increase(cuelight_notices_total{cause=~"stream_changed|overloaded|undelivered"}[15m]) > 0
        annotations: { summary: "Events or messages were dropped ({{ $labels.cause }})." }
