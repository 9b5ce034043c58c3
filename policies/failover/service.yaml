tosca_definitions_version: tosca_simple_yaml_1_3

description: >
  When the primary database is unhealthy, promotes the replica that lags least, once a person has
  approved. If the primary recovers first, the approval does nothing.

node_types:
  Db:
    derived_from: tosca.nodes.Root
    attributes:
      role: { type: string, default: replica }
      healthy: { type: boolean }
      lag: { type: scalar-unit.time }
    interfaces:
      Cluster:
        operations:
          promote: promote.sh

topology_template:
  node_templates:
    db-1: { type: Db, attributes: { role: primary } }
    db-2: { type: Db }
    db-3: { type: Db }

  policies:
    - failover:
        type: cuelight.policies.Guard
        targets: [ Db ]
        properties:
          pick: { count: 1, order_by: lag }
          approval: true
          approval_timeout: 30 m
          rate_limit: { count: 1, per: 1 h }
        triggers:
          promote:
            event: db.checked
            # A primary whose health is unknown does not count as dead.
            condition: >
              role = 'replica' & healthy & lag < 1 m
              & count(nodes(. is_a Db & role = 'primary' & !healthy))
                = count(nodes(. is_a Db & role = 'primary'))
            action:
              - call_operation: Cluster.promote
