tests:
  - name: a dead service is started again, unless it was stopped
    strict: true
    results: [ outputs: { alive: true, pid: 7 } ]
    steps:
      - set: { blue: { alive: false }, green: { alive: true } }
        event: health.checked
        expect: [ node: blue ]
        expect_attributes: { blue: { alive: true, pid: 7 } }
      - given: { green: { state: stopped, alive: false } }
        event: health.checked
        expect: [ { node: green, outcome: condition_false } ]
