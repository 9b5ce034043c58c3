tosca_definitions_version: tosca_simple_yaml_1_3

description: Two web servers, and a policy that restarts one when Prometheus finds it down.

node_types:
  WebServer:
    derived_from: tosca.nodes.Root
    properties:
      port: { type: integer }
    attributes:
      pid: { type: integer }
    interfaces:
      Standard:
        inputs:
          address: { type: string, default: { get_input: address } }
          port: { type: integer, default: { get_property: [ SELF, port ] } }
          pid: { type: integer, required: false, default: { get_attribute: [ SELF, pid ] } }
        operations:
          start: { implementation: { primary: start.sh, timeout: 30 } }
          stop: stop.sh

topology_template:
  inputs:
    address: { type: string, default: 127.0.0.1 }
    first_port: { type: integer, default: 8701 }
    second_port: { type: integer, default: 8702 }

  node_templates:
    web-1: { type: WebServer, properties: { port: { get_input: first_port } } }
    web-2: { type: WebServer, properties: { port: { get_input: second_port } } }

  policies:
    - heal:
        type: cuelight.policies.Guard
        targets: [ WebServer ]
        properties:
          cooldown: 1 m
          # A restart that does not help stops at one server.
          max_unavailable: 50%
          retries: 1
        triggers:
          restart:
            event: TargetDown
            condition: "state = 'started'"
            action:
              - call_operation: Standard.stop
              - call_operation: Standard.start
    - note:
        type: tosca.policies.Root
        targets: [ WebServer ]
        triggers:
          recovered: { event: TargetDown.resolved, action: [] }
