tosca_definitions_version: tosca_simple_yaml_1_3

description: Two servers, and a policy that restarts one that is overloaded.

node_types:
  Server:
    derived_from: tosca.nodes.Root
    attributes:
      cpu: { type: float }
    interfaces:
      Care:
        operations:
          restart: restart.sh

topology_template:
  node_templates:
    web-1: { type: Server }
    web-2: { type: Server }

  policies:
    - heal:
        type: cuelight.policies.Guard
        targets: [ Server ]
        properties:
          cooldown: 5 m
          max_unavailable: 1
        triggers:
          # While it is served, try: cuelight notify -e cpu.checked --set web-1.cpu=97
          restart:
            event: cpu.checked
            condition: "cpu > 90"
            action:
              - call_operation: Care.restart
