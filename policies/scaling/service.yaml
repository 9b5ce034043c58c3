tosca_definitions_version: tosca_simple_yaml_1_3

description: >
  Keeps a pool between 2 and 4 replicas. Nothing happens between the two thresholds, and one
  cooldown covers both directions, so the pool does not flap.

node_types:
  Pool:
    derived_from: tosca.nodes.Root
    attributes:
      load: { type: float }
      replicas: { type: integer, default: 2 }
    interfaces:
      Scale:
        operations:
          resize:
            implementation: resize.sh
            inputs:
              wanted: { type: integer }

policy_types:
  Autoscaling:
    derived_from: cuelight.policies.Guard
    properties:
      fewest: { type: integer }
      most: { type: integer }

topology_template:
  node_templates:
    workers: { type: Pool }

  policies:
    - autoscale:
        type: Autoscaling
        targets: [ workers ]
        properties: { fewest: 2, most: 4, cooldown: 5 m, max_event_age: 2 m }
        triggers:
          up:
            event: load.measured
            condition: "average_over(load, 2 m) > 80 & replicas < most"
            action:
              - call_operation: { operation: Scale.resize, inputs: { wanted: { $expr: replicas + 1 } } }
          down:
            event: load.measured
            condition: "held_for(load < 30, 10 m) & replicas > fewest"
            action:
              - call_operation: { operation: Scale.resize, inputs: { wanted: { $expr: replicas - 1 } } }
