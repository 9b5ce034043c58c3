tosca_definitions_version: tosca_simple_yaml_1_3

description: >
  Takes a status page's signed webhook at POST /v1/hooks/checks, and asks an API to restart each failed service.

topology_template:
  inputs:
    secret: { type: string, metadata: { cuelight.sensitive: true } }
    api: { type: string, default: "127.0.0.1:8000" }

  node_templates:
    shop: { type: tosca.nodes.Root }
    mail: { type: tosca.nodes.Root }

  policies:
    - checks:
        type: cuelight.policies.Source
        properties:
          signature: { header: X-Signature, secret: { get_input: secret } }
          each: "event:checks"
          when: "event:level != 'ok'"
          event: "'CheckFailed'"
          node: "event:service"
    - care:
        type: cuelight.policies.Guard
        properties: { cooldown: 10 m }
        triggers:
          restart:
            event: CheckFailed
            action:
              - http: { method: POST, url: "http://{{ get_input(api) }}/services/{{ tosca_name }}/restart" }
