tosca_definitions_version: tosca_simple_yaml_1_3

description: >
  Deletes a pod that Prometheus reports as wedged, so that its Deployment makes a new one.
  It needs kubectl and a kubeconfig. The alert has the labels `namespace` and `pod`.

topology_template:
  node_templates:
    pods: { type: tosca.nodes.Root }

  policies:
    - fleet:
        type: cuelight.policies.Discovery
        targets: [ pods ]
        properties:
          kubernetes: { kind: Pod, namespace: shop, selector: heal=yes }
          alert_node: "concat(event:labels.namespace, '/', event:labels.pod)"
    - heal:
        type: cuelight.policies.Guard
        targets: [ pods ]
        properties: { group_by: labels.app, rate_limit: { count: 2, per: 10 m } }
        triggers:
          delete: { event: PodWedged, action: [ run: delete.sh ] }
