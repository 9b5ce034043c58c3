tests:
  - name: a reload that helps is all that is done
    forbid: [ operation: restart.sh, operation: page.sh ]
    steps:
      - alert: &down { name: ServiceDown, labels: { node: web-1 }, annotations: { summary: It answers 502. } }
        expect: [ operation: reload.sh, waiting_for: verify ]
        expect_attributes: { web-1: { under_repair: true } }
      - after: 2m
        alert: &resolved { name: ServiceDown, labels: { node: web-1 }, status: resolved }
        expect: [ status: succeeded ]
        expect_attributes: { web-1: { under_repair: false } }

  - name: the reboot waits for a person, and the other server waits for the first
    steps:
      - alert: [ *down, { name: ServiceDown, labels: { node: web-2 } } ]
        expect: [ { node: web-2, waiting_for: max_unavailable } ]
      - at: 6m
        expect: [ { operation: restart.sh, count: 1 } ]
      - at: 1h
        expect: [ { node: web-1, waiting_for: "Reboot web-1? It answers 502." } ]
        forbid: [ operation: reboot.sh ]
      - approve: web-1
        expect: [ operation: reboot.sh ]
        forbid: [ operation: reload.sh ]
      - after: 5m
        alert: *resolved
        expect: [ { node: web-1, status: succeeded }, { operation: reload.sh, node: web-2 } ]

  - name: with no answer there is no reboot, and somebody is paged
    forbid: [ operation: reboot.sh ]
    steps:
      - alert: *down
      - at: 3h
        expect: [ status: failed, { operation: page.sh, count: 1 } ]
        expect_attributes: { web-1: { under_repair: false } }

  - name: an alert that resolves takes the question back
    forbid: [ operation: reboot.sh, operation: page.sh ]
    steps:
      - alert: *down
      - at: 20m
        alert: *resolved
        expect: [ status: cancelled ]
