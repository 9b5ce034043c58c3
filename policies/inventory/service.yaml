tosca_definitions_version: tosca_simple_yaml_1_3
topology_template:
  inputs:
    chat: { type: string, metadata: { cuelight.sensitive: true } }
  node_templates:
    hosts: { type: Compute }
  policies:
    - fleet:
        type: cuelight.policies.Discovery
        targets: [ hosts ]
        properties: { ansible: inventory }
    - ops:
        type: cuelight.policies.Channel
        properties: { slack: { get_input: chat } }
    - disks:
        type: cuelight.policies.Guard
        targets: [ hosts ]
        properties: { cooldown: 30 m, rate_limit: { count: 5%, per: 1 h } }
        triggers:
          prune:
            event: DiskFull
            action:
              - run: playbooks/prune.yml
              - verify: { condition: "!alert_active(DiskFull)", within: 15 m }
              - message: { to: ops, text: "Freed space on {{ tosca_id }}" }
            on_failure:
              - message: { to: ops, text: "{{ event:annotations.summary }}: {{ run:reason }}" }
