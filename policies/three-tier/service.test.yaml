tests:
  - name: when the database dies, only it is restarted, although its victims alert first
    steps:
      - alert:
          - { name: ServiceDown, labels: { node: web_0 } }
          - { name: ServiceDown, labels: { node: app_0 } }
          - { name: ServiceDown, labels: { node: app_1 } }
      - after: 30s
        alert: { name: ServiceDown, labels: { node: db } }
        forbid: [ operation: restart.sh ]
      - after: 2m
        expect:
          - { operation: restart.sh, count: 1 }
          - { operation: restart.sh, node: db }
          - { node: app_1, waiting_for: "db, which is upstream" }
      - alert:
          - { name: ServiceDown, labels: { node: db }, status: resolved }
          - { name: ServiceDown, labels: { node: app_0 }, status: resolved }
      - after: 59s
        forbid: [ operation: restart.sh ]
      # This one did not recover with the database, so it gets its own remedy.
      - after: 1s
        expect:
          - { operation: restart.sh, count: 1 }
          - { operation: restart.sh, node: app_1 }
          - { node: web_0, waiting_for: "app_1, which is upstream" }

  - name: nothing is restarted while half of the nodes are ill for no known cause
    steps:
      - alert:
          - { name: ServiceDown, labels: { node: web_0 } }
          - { name: ServiceDown, labels: { node: web_1 } }
          - { name: ServiceDown, labels: { node: web_2 } }
          - { name: ServiceDown, labels: { node: web_3 } }
          - { name: ServiceDown, labels: { node: web_4 } }
      - after: 1h
        expect: [ { waiting_for: storm, count: 5 } ]
        forbid: [ operation: restart.sh ]
      - alert:
          - { name: ServiceDown, labels: { node: web_0 }, status: resolved }
          - { name: ServiceDown, labels: { node: web_1 }, status: resolved }
          - { name: ServiceDown, labels: { node: web_2 }, status: resolved }
          - { name: ServiceDown, labels: { node: web_3 }, status: resolved }
      - after: 1m
        expect: [ { operation: restart.sh, count: 1 }, { operation: restart.sh, node: web_4 } ]
