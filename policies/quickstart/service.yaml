tosca_definitions_version: tosca_simple_yaml_1_3

description: Two small services, and a policy that restarts whichever one has died.

node_types:
  Ticker:
    derived_from: tosca.nodes.Root
    attributes:
      alive: { type: boolean }
      pid: { type: integer }
    interfaces:
      Standard:
        operations:
          start: start.sh
          stop:
            implementation: stop.sh
            inputs:
              pid: { type: integer, required: false, default: { get_attribute: [ SELF, pid ] } }

topology_template:
  node_templates:
    blue: { type: Ticker }
    green: { type: Ticker }

  policies:
    - heal:
        type: tosca.policies.Root
        targets: [ Ticker ]
        triggers:
          restart:
            event: health.checked
            condition:
              - state: [ equal: started ]
              - alive: [ equal: false ]
            action:
              - call_operation: Standard.start
