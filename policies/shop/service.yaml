tosca_definitions_version: tosca_2_0
description: >
  A web tier and its databases. The policies look at the graph: a database is grown only while an
  application uses it, and the balancer sheds load by the tier's mean.

data_types:
  Size:
    derived_from: scalar
    units: { B: 1 }
    prefixes: { "": 1, k: 1000, M: 1000000, G: 1000000000 }
    validation: { $greater_or_equal: [ $value, 0 B ] }

capability_types:
  Sql:
    properties:
      port: { type: integer, default: 5432 }
      connections: { type: integer, default: 100 }

relationship_types:
  ConnectsTo:
    properties:
      position: { type: integer, default: $relationship_index }
  RoutesTo: {}

interface_types:
  Care:
    operations: { grow: {}, shed: {}, report: {} }

node_types:
  Database:
    properties:
      size: { type: Size, default: 100 GB }
      tags: { type: list, entry_schema: string, default: [ sql, backed-up ] }
      labels: { type: map, entry_schema: string, default: { team: shop, tier: gold } }
    attributes:
      free: { type: Size }
    capabilities:
      sql: Sql
    artifacts:
      care: care.sh
    interfaces:
      Care: { type: Care, operations: { grow: care } }
  Application:
    properties:
      port: { type: integer }
    attributes:
      load: { type: float }
    requirements:
      - database: { capability: Sql, relationship: ConnectsTo }
  Balancer:
    properties:
      backends: { type: list, entry_schema: Application, relationship: RoutesTo }
    interfaces:
      Care: { type: Care, operations: { shed: care.sh, report: care.sh } }

group_types:
  Tier: {}

policy_types:
  Upkeep: {}

service_template:
  inputs:
    instances: { type: integer, default: 3 }

  node_templates:
    orders: { type: Database, attributes: { free: 8 GB } }
    archive: { type: Database, attributes: { free: 2 GB } }
    web:
      type: Application
      count: { $get_input: instances }
      properties:
        port: { $sum: [ 8080, $node_index ] }
      attributes:
        load: { $expr: "30 * ($node_index + 1)" }
      requirements:
        - database: { node: orders, allocation: { connections: 20 } }
    front:
      type: Balancer
      properties:
        backends: { $nodes: ". is_a Application" }

  groups:
    tier: { type: Tier, members: [ web ] }
    busy: { type: Tier, members: { $nodes: ". is_a Application & load > 80" } }

  policies:
    - space:
        type: Upkeep
        targets:
          $nodes: ". is_a Database & free < 10 GB & count(incoming_relationships(SOURCE is_a Application)) > 0"
        triggers:
          grow:
            event: disk.checked
            action: [ call_operation: Care.grow ]
    - traffic:
        type: Upkeep
        targets: [ front ]
        triggers:
          shed:
            event: load.checked
            condition: "average(group_members(tier), load) > 75"
            action:
              - call_operation:
                  operation: Care.shed
                  inputs: { nodes: { $group_members: busy } }
          report:
            event: cuelight.handled.disk.checked
            condition: $any_handler_failed
            action:
              - call_operation:
                  operation: Care.report
                  inputs: { nodes: { $event: failed_nodes } }
