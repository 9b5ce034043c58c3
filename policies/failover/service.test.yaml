tests:
  - name: the replica that lags least is promoted, once that is approved
    strict: true
    results: [ outputs: { role: primary } ]
    steps:
      - &healthy
        set: { db-1: { healthy: true }, db-2: { healthy: true, lag: 8 s }, db-3: { healthy: true, lag: 200 ms } }
        event: db.checked
      - &down
        set: { db-1: { healthy: false } }
        event: db.checked
        expect: [ { node: db-3, outcome: awaiting_approval } ]
      - after: 10m
        approve: db-3
        expect: [ { node: db-3, status: succeeded } ]
        expect_attributes: { db-3: { role: primary } }
      - event: db.checked

  - name: an approval does nothing if the primary has come back
    forbid: [ outcome: fired ]
    steps: [ *healthy, *down, *healthy, approve: db-3 ]

  - name: a replica that is far behind is never promoted
    strict: true
    steps:
      - set: { db-1: { healthy: false }, db-2: { healthy: true, lag: 2 h } }
        event: db.checked
        expect: [ { node: db-2, outcome: condition_false, reason: lag } ]
