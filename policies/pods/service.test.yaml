tests:
  - name: two pods of an application are deleted, and the third is left for a person
    steps:
      - add_nodes:
          shop/a: &cart { template: pods, labels: { app: cart } }
          shop/b: *cart
          shop/c: *cart
        alert:
          - { name: PodWedged, labels: { namespace: shop, pod: a } }
          - { name: PodWedged, labels: { namespace: shop, pod: b } }
          - { name: PodWedged, labels: { namespace: shop, pod: c } }
        expect: [ { operation: delete.sh, count: 2 }, { node: shop/c, outcome: guarded, reason: rate_limit } ]
