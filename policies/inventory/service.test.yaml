inputs: { chat: "http://127.0.0.1:9/unused" }
tests:
  - name: the team hears that the space is back
    steps:
      - add_nodes: &hosts { web-1: { template: hosts, private_address: 192.0.2.1 } }
        alert: &full { name: DiskFull, labels: { node: web-1 }, annotations: { summary: /var is full } }
        expect: [ { operation: prune.yml, node: web-1 } ]
      - after: 2m
        alert: { name: DiskFull, labels: { node: web-1 }, status: resolved }
        expect: [ { operation: message, with: Freed space on web-1 } ]

  - name: the team hears when the playbook does not help
    steps:
      - { add_nodes: *hosts, alert: *full }
      - after: 16m
        expect: [ status: failed, { operation: message, with: /var is full } ]
