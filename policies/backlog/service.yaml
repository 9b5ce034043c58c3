tosca_definitions_version: tosca_simple_yaml_1_3
node_types:
  Queue: { attributes: { depth: { type: float } } }
  Worker:
    derived_from: tosca.nodes.Root
    interfaces: { Standard: { operations: { start: start.sh, stop: stop.sh } } }
topology_template:
  node_templates:
    jobs: { type: Queue }
    worker: { type: Worker }
  policies:
    - size:
        type: cuelight.policies.Scaling
        targets: [ worker ]
        properties: { min_instances: 2, max_instances: 5 }
    - backlog:
        type: cuelight.policies.Probe
        targets: [ jobs ]
        properties:
          prometheus: { url: "http://127.0.0.1:9090", query: sum(jobs_waiting) }
          attribute: depth
    - grow:
        type: cuelight.policies.Guard
        targets: [ jobs ]
        properties: { cooldown: 5 m }
        triggers:
          up:
            event: cuelight.attribute.depth
            condition: "depth > 100 * count(worker)"
            action: [ scale: { node: worker, by: 1 } ]
