tests:
  - name: an alert restarts its server once, however often it is repeated
    strict: true
    steps:
      - alert: { name: TargetDown, labels: { node: web-1 } }
        every: 30s
        times: 10
        expect: [ { trigger: restart, node: web-1, count: 1 } ]
      - alert: { name: TargetDown, labels: { node: web-1 }, status: resolved }
        expect: [ { trigger: recovered, node: web-1 } ]

  - name: a restart that fails twice leaves the other server alone
    results: [ { operation: Standard.start, status: failed, takes: 5s } ]
    steps:
      - alert: { name: TargetDown, labels: { node: web-1 } }
      - at: 1m
        alert: { name: TargetDown, labels: { node: web-2 } }
        expect: [ { node: web-2, status: queued } ]

  - name: a server that was stopped stays so
    given: { web-1: { state: configured } }
    steps:
      - alert: { name: TargetDown, labels: { node: web-1 } }
        expect: [ outcome: condition_false ]
