tosca_definitions_version: tosca_simple_yaml_1_3

description: Deletes old rotated logs each night and when space runs short, unless a volume is on hold.

node_types:
  LogVolume:
    derived_from: tosca.nodes.Root
    properties:
      folder: { type: string }
    attributes:
      free: { type: scalar-unit.size }
      on_hold: { type: boolean, default: false }
    interfaces:
      Upkeep:
        operations:
          prune:
            implementation: { primary: prune.sh, timeout: 120 }
            inputs:
              folder: { type: string, default: { get_property: [ SELF, folder ] } }
              keep_days: { type: integer, default: 14 }

topology_template:
  inputs:
    logs: { type: string, default: /var/log/example }

  node_templates:
    app-logs:
      type: LogVolume
      properties: { folder: { concat: [ { get_input: logs }, /app ] } }
    audit-logs:
      type: LogVolume
      properties: { folder: { concat: [ { get_input: logs }, /audit ] } }

  policies:
    - space:
        type: tosca.policies.Root
        targets: [ LogVolume ]
        triggers:
          prune:
            event: disk.checked
            condition: "free < 2 GB & !on_hold"
            action:
              - call_operation: Upkeep.prune
    - nightly:
        type: cuelight.policies.Timer
        targets: [ LogVolume ]
        properties: { cron: "30 4 * * *", time_zone: Europe/Paris }
        triggers:
          prune:
            event: cuelight.timer.nightly
            condition: "!on_hold"
            action:
              - call_operation: Upkeep.prune
    - gently:
        type: cuelight.policies.Guard
        targets: [ LogVolume ]
        properties: { cooldown: 15 m, max_concurrent: 1, max_failures: 3 }
