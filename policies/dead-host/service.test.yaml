tests:
  - name: a dead machine is made again although its teardown fails, and the next one waits
    results: [ { operation: Standard.delete, status: failed } ]
    steps:
      - alert:
          - { name: HostDown, labels: { node: machine_1 } }
          - { name: HostDown, labels: { node: machine_2 } }
        expect: [ { operation: Standard.create, node: machine_1 }, { node: machine_2, waiting_for: max_unavailable } ]
      - after: 5m
        alert: { name: HostDown, labels: { node: machine_1 }, status: resolved }
        expect: [ { node: machine_1, status: succeeded }, { operation: Standard.create, node: machine_2 } ]
