tosca_definitions_version: tosca_simple_yaml_1_3
node_types:
  Server:
    derived_from: tosca.nodes.Compute
    attributes: { cpu: { type: float }, free: { type: scalar-unit.size }, zone: { type: string } }
topology_template:
  node_templates:
    web: { type: Server }
    device: { type: Server }
    listed: { type: Server }
    mapped: { type: Server }
  policies:
    - devices: { type: cuelight.policies.Discovery, targets: [ device ], properties: { from_events: "d.*" } }
    - plain: { type: cuelight.policies.Discovery, targets: [ listed ], properties: { file: FOLDER/targets.json } }
    - mapping:
        type: cuelight.policies.Discovery
        targets: [ mapped ]
        properties:
          file: FOLDER/targets.yml
          name: "default(item:labels.name, item:host)"
          attributes: { zone: "item:labels.zone" }
    - checks:
        type: cuelight.policies.Source
        properties:
          each: "event:checks"
          event: "event:name"
          node: "event:node"
          id: "event:id"
          time: "event:time"
          attributes: { free: "event:free", zone: "subject(1)" }
    - ops: { type: cuelight.policies.Channel, properties: { slack: "http://127.0.0.1:1/" } }
    - care:
        type: cuelight.policies.Guard
        properties: { cooldown: 1 m, key: "event:labels.pod" }
        triggers:
          mend:
            event: check
            condition: "cpu > 90 | free < 2 GB | event:labels.zone = 'eu' | alert_active()"
            action:
              - message: { to: ops, text: "{{ event:annotations.summary }} on {{ tosca_id }}" }
              - http: { url: "http://127.0.0.1:1/{{ event:labels.pod }}", json: { all: "{{ event:labels }}" } }
