tosca_definitions_version: tosca_simple_yaml_1_3

description: >
  Runs 2 to 5 web processes behind nginx, which must be on the PATH. Nothing happens between
  the two thresholds, and one cooldown covers both directions, so the pool does not flap.

node_types:
  Web:
    derived_from: tosca.nodes.Root
    attributes:
      port: { type: integer }
    interfaces:
      Standard:
        operations: { start: start-web.sh, stop: stop.sh }
  Balancer:
    derived_from: tosca.nodes.Root
    attributes:
      rate: { type: integer, description: Requests a second }
    interfaces:
      Standard:
        inputs: { port: { value: { get_input: port } } }
        operations: { create: start-nginx.sh, delete: stop.sh }

relationship_types:
  RoutesTo:
    derived_from: tosca.relationships.DependsOn
    interfaces:
      Configure:
        inputs:
          backend: { value: { get_attribute: [ TARGET, tosca_id ] } }
          port: { value: { get_attribute: [ TARGET, port ] }, required: false }
        operations: { add_target: route.sh, remove_target: route.sh }

topology_template:
  inputs:
    port: { type: integer, default: 8080 }

  node_templates:
    web: { type: Web }
    front:
      type: Balancer
      requirements:
        - dependency: { node: web, relationship: RoutesTo }

  policies:
    - size:
        type: cuelight.policies.Scaling
        targets: [ web ]
        properties: { min_instances: 2, max_instances: 5 }
    - sample:
        type: cuelight.policies.Timer
        targets: [ front ]
        properties: { every: 30 s }
        triggers:
          measure: { event: cuelight.timer.sample, action: [ run: measure.sh ] }
    - autoscale:
        type: cuelight.policies.Guard
        targets: [ front ]
        properties: { cooldown: 5 m, while_open: skip }
        triggers:
          up:
            event: cuelight.timer.sample
            condition: "held_for(rate > 20 * count(web), 1 m) & count(web) < 5"
            action: [ scale: { node: web, by: 1 } ]
          down:
            event: cuelight.timer.sample
            condition: "held_for(rate < 5 * count(web), 10 m) & count(web) > 2"
            action: [ scale: { node: web, by: -1 } ]
