tests:
  - name: it grows to its bound, rests between the thresholds, and shrinks to its bound
    strict: true
    steps:
      - { set: { workers: { load: 95 } }, event: load.measured, every: 30s, times: 4, forbid: [ trigger: up ] }
      - after: 30s
        results: [ outputs: { replicas: 3 } ]
        event: load.measured
        expect: [ trigger: up ]
      - after: 30s
        results: [ outputs: { replicas: 4 } ]
        event: load.measured
        every: 30s
        times: 60
        expect: [ { trigger: up, count: 1 }, { trigger: up, outcome: guarded, reason: cooldown } ]
        expect_attributes: { workers: { replicas: 4 } }
      - { set: { workers: { load: 55 } }, event: load.measured, every: 1m, times: 30 }
      - { set: { workers: { load: 10 } }, event: load.measured, every: 1m, times: 10, forbid: [ trigger: down ] }
      - after: 1m
        results: [ outputs: { replicas: 2 } ]
        event: load.measured
        every: 1m
        times: 30
        expect: [ { trigger: down, count: 1 } ]
