tests:
  - name: a long queue gets one more worker in each cooldown
    steps:
      - { set: { jobs: { depth: 150 } }, forbid: [ trigger: up ] }
      - { set: { jobs: { depth: 900 } }, expect: [ { operation: start.sh, node: worker_2 } ] }
      - { after: 1m, set: { jobs: { depth: 950 } }, expect: [ { trigger: up, outcome: guarded } ] }
      - { after: 5m, set: { jobs: { depth: 990 } }, expect: [ { operation: start.sh, node: worker_3 } ] }
