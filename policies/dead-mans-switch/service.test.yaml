tests:
  - name: a silent worker is paged for once, and again after it has come back
    strict: true
    steps:
      - { event: heartbeat, nodes: [ billing, mailer ], every: 30s, times: 3 }
      - event: heartbeat
        nodes: [ billing ]
        every: 30s
        times: 20
        expect: [ { node: mailer, count: 1 } ]
      - { event: heartbeat, nodes: [ billing, mailer ] }
      - after: 90s
        expect: [ node: billing, node: mailer ]
