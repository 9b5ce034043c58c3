tosca_definitions_version: tosca_simple_yaml_1_3

description: >
  Replaces a machine that has died, with the application on it, one at a time.
  Put your platform's commands into machine.sh.

node_types:
  Machine:
    derived_from: tosca.nodes.Compute
    interfaces:
      Standard:
        operations:
          create: { implementation: { primary: machine.sh, operation_host: ORCHESTRATOR } }
          delete: { implementation: { primary: machine.sh, operation_host: ORCHESTRATOR } }

topology_template:
  node_templates:
    machine: { type: Machine }
    app: { type: SoftwareComponent, requirements: [ host: machine ] }

  policies:
    - size:
        type: cuelight.policies.Scaling
        targets: [ machine ]
        properties: { min_instances: 3, max_instances: 3 }
    - renew:
        type: cuelight.policies.Guard
        targets: [ machine ]
        properties: { max_unavailable: 1, cooldown: 1 h }
        triggers:
          replace:
            event: HostDown
            action:
              - delegate: replace
              - verify: { condition: "!alert_active(HostDown)", within: 15 m }
