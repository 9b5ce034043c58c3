tests:
  - name: a modem is restarted after two bad minutes, and two in a site at once
    results: [ { operation: request, response: { body: { ok: true } } } ]
    steps:
      - &g1 { source: telemetry, subject: site.oslo.gw.g1.metrics, data: &bad { modem: { rssi: -110 }, celsius: 40 } }
      - &g2 { source: telemetry, subject: site.oslo.gw.g2.metrics, data: *bad }
      - &g3 { source: telemetry, subject: site.oslo.gw.g3.metrics, data: *bad }
      - { after: 3m, forbid: [ operation: request ] }
      - *g1
      - *g2
      - source: telemetry
        subject: site.oslo.gw.g3.metrics
        data: *bad
        expect: [ { node: g3, waiting_for: max_unavailable } ]
      - after: 1m
        source: telemetry
        subject: site.oslo.gw.g1.metrics
        data: { modem: { rssi: -70 }, celsius: 40 }
        expect:
          - { operation: message, node: g1, with: restarted }
          - { operation: request, with: site.oslo.gw.g3.cmd.restart }

  - name: a gateway that refuses is billed as failed
    results: [ { operation: request, response: { body: { ok: false } } } ]
    steps:
      - *g1
      - after: 3m
        source: telemetry
        subject: site.oslo.gw.g1.metrics
        data: *bad
        expect: [ status: failed, { operation: message, with: failed } ]

  - name: a silent gateway is reported once
    steps:
      - *g1
      - { after: 50m, expect: [ { trigger: silent, count: 1 } ] }

  - name: one hot gateway does not throttle a site, and a high mean does
    steps:
      - *g1
      - source: telemetry
        subject: site.oslo.gw.g2.metrics
        data: &hot { modem: { rssi: -70 }, celsius: 90 }
        forbid: [ trigger: throttle ]
      - source: telemetry
        subject: site.oslo.gw.g1.metrics
        data: *hot
        expect: [ { operation: request, with: site.oslo.gw.g1.cmd.throttle } ]
