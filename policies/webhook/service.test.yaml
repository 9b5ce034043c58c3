inputs: { secret: only-for-the-test }
tests:
  - name: only the failed service is restarted
    forbid: [ node: mail ]
    steps:
      - source: checks
        data: { checks: [ { service: shop, level: critical }, { service: mail, level: ok } ] }
        expect: [ { operation: http, with: /services/shop/restart } ]
