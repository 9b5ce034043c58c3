tosca_definitions_version: tosca_simple_yaml_1_3

description: >
  Gateways publish on site.SITE.gw.NAME.metrics, and take commands on site.SITE.gw.NAME.cmd.COMMAND.
  Each becomes a node with its first message. Serve this with --nats.

node_types:
  Gateway:
    derived_from: tosca.nodes.Root
    attributes:
      site: { type: string }
      rssi: { type: float }
      heat: { type: float }

topology_template:
  node_templates:
    gateways: { type: Gateway }

  policies:
    - fleet:
        type: cuelight.policies.Discovery
        targets: [ gateways ]
        properties: { from_events: "g[0-9]+" }
    - telemetry:
        type: cuelight.policies.Source
        properties:
          subject: site.*.gw.*.metrics
          event: "'metrics'"
          node: subject(3)
          attributes: { site: subject(1), rssi: "event:modem.rssi", heat: "event:celsius" }
    - billing:
        type: cuelight.policies.Channel
        properties: { nats: { subject: "billing.{{ site }}" } }

    - modems:
        type: cuelight.policies.Guard
        targets: [ gateways ]
        properties: { group_by: site, max_unavailable: 2, while_open: skip, cooldown: 1 h }
        triggers:
          restart:
            event: metrics
            condition: "held_for(rssi < -100, 2 m)"
            action:
              - request:
                  subject: "site.{{ site }}.gw.{{ tosca_id }}.cmd.restart"
                  json: { part: modem }
                  expect: "response:body.ok = true"
              - verify: { condition: "rssi > -90", within: 5 m }
              - message: { to: billing, json: { gateway: "{{ tosca_id }}", outcome: restarted } }
            on_failure:
              - message: { to: billing, json: { gateway: "{{ tosca_id }}", outcome: failed, why: "{{ run:reason }}" } }

    - presence:
        type: tosca.policies.Root
        targets: [ gateways ]
        triggers:
          silent:
            event: metrics
            condition: "silent_for(metrics, 10 m)"
            action:
              - message: { to: billing, json: { gateway: "{{ tosca_id }}", outcome: silent } }

    - cooling:
        type: cuelight.policies.Guard
        targets: [ gateways ]
        properties: { cooldown: 30 m }
        triggers:
          throttle:
            event: metrics
            condition: "average(nodes(. is_a Gateway & site = trigger_target():site), heat) > 70"
            action:
              - request: { subject: "site.{{ site }}.gw.{{ tosca_id }}.cmd.throttle", json: { minutes: 30 } }
              - message: { to: billing, json: { gateway: "{{ tosca_id }}", outcome: throttled } }
