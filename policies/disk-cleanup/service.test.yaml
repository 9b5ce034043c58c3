tests:
  - name: a volume that is short of space is pruned, unless it is on hold
    strict: true
    steps:
      - { set: { app-logs: { free: 40 GB } }, event: disk.checked }
      - set: { app-logs: { free: 900 MB }, audit-logs: { free: 1 GB, on_hold: true } }
        event: disk.checked
        expect: [ { trigger: space/prune, node: app-logs } ]

  - name: the nightly clean-up comes at half past four in Paris
    start: 2030-07-01T00:00:00Z
    given: { audit-logs: { on_hold: true } }
    strict: true
    steps:
      - at: 149m
      - at: 150m
        expect: [ { trigger: nightly/prune, node: app-logs } ]
