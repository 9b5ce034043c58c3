tests:
  - name: only the overloaded server is restarted, and not again at once
    forbid: [ node: web-2 ]
    steps:
      - set: { web-1: { cpu: 97 }, web-2: { cpu: 40 } }
        event: cpu.checked
        expect: [ { trigger: restart, node: web-1, outcome: fired } ]
      - at: 1m
        event: cpu.checked
        expect: [ { node: web-1, outcome: guarded, reason: cooldown } ]
      - at: 5m
        event: cpu.checked
        expect: [ { node: web-1, outcome: fired } ]

  - name: a restart that fails keeps the other server from being touched
    results: [ { operation: Care.restart, status: failed } ]
    steps:
      - set: { web-1: { cpu: 97 }, web-2: { cpu: 98 } }
        event: cpu.checked
        expect:
          - { node: web-1, status: failed }
          - { node: web-2, status: queued }
