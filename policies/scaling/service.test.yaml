tests:
  - name: it grows to its bound, rests between the thresholds, and shrinks to its bound
    steps:
      - { set: { front: { rate: 200 } } }
      - after: 2m
        expect: [ { trigger: up, count: 1 }, { operation: start-web.sh, node: web_2 } ]
      - after: 1h
        expect: [ { trigger: up, count: 2 }, { trigger: up, outcome: guarded, reason: cooldown } ]
      - { set: { front: { rate: 50 } } }
      - { after: 1h, forbid: [ trigger: up, trigger: down ] }
      - { set: { front: { rate: 1 } } }
      - after: 11m
        expect: [ { trigger: down, count: 1 }, { operation: stop.sh, node: web_4 } ]
      - { after: 1h, expect: [ { trigger: down, count: 2 } ] }
