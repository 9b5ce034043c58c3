tests:
  - name: only a database that is short of space and in use grows, and a failure is reported
    strict: true
    steps:
      - event: disk.checked
        expect: [ { trigger: grow, node: orders } ]
      - results: [ { operation: Care.grow, status: failed } ]
        event: disk.checked
        expect: [ { trigger: grow, status: failed }, { trigger: report, node: front } ]

  - name: load is shed when the tier's mean is high
    strict: true
    steps:
      - { set: { web_0: { load: 99 }, web_1: { load: 20 }, web_2: { load: 20 } }, event: load.checked }
      - set: { web_1: { load: 90 }, web_2: { load: 60 } }
        event: load.checked
        expect: [ trigger: shed ]
