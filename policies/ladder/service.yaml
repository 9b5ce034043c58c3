tosca_definitions_version: tosca_simple_yaml_1_3

description: Tries a reload, then a restart, and asks a person before a reboot. Each is judged by whether the alert resolves.

node_types:
  Server:
    derived_from: tosca.nodes.Root
    attributes:
      under_repair: { type: boolean, default: false }

topology_template:
  inputs:
    patience:
      type: scalar-unit.time
      description: How long a remedy gets. It must cover a scrape, a rule's evaluation and Alertmanager's group_interval.
      default: 6 m

  node_templates:
    web-1: { type: Server }
    web-2: { type: Server }

  policies:
    - heal:
        type: cuelight.policies.Guard
        targets: [ Server ]
        properties:
          # A server counts as down until its remedy has been verified.
          max_unavailable: 1
          while_open: skip
        triggers:
          mend:
            event: ServiceDown
            action:
              - set: { under_repair: true }
              - escalate:
                  - - run: reload.sh
                    - verify: &mended { condition: "!alert_active(ServiceDown)", within: { get_input: patience } }
                  - - run: restart.sh
                    - verify: *mended
                  - - approve: { within: 2 h, text: "Reboot {{ tosca_name }}? {{ event:annotations.summary }}" }
                    - run: reboot.sh
                    - verify: *mended
            on_failure:
              - run:
                  implementation: page.sh
                  inputs: { why: { $expr: "run:reason" } }
            always:
              - set: { under_repair: false }
