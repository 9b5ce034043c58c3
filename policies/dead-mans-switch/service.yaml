tosca_definitions_version: tosca_simple_yaml_1_3

description: Raises the alarm, once, when a worker has sent no heartbeat for 90 seconds.

node_types:
  Worker:
    derived_from: tosca.nodes.Root
    interfaces:
      Watch:
        operations:
          page: page.sh

topology_template:
  inputs:
    patience: { type: scalar-unit.time, default: 90 s }

  node_templates:
    billing: { type: Worker }
    mailer: { type: Worker }

  policies:
    - watch:
        type: cuelight.policies.Guard
        targets: [ Worker ]
        properties:
          rate_limit: { count: 10, per: 10 m }
          # A second page does less harm than none.
          retries: 3
          on_interrupt: retry
        triggers:
          page:
            event: heartbeat
            condition: "silent_for(heartbeat, get_input(patience))"
            action:
              - call_operation: Watch.page
