# Cuelight's own types. It has them built in; import this file so that other TOSCA tools know them too.
tosca_definitions_version: tosca_simple_yaml_1_3

dsl_definitions:
  - &time { type: scalar-unit.time, required: false, constraints: [ in_range: [ 0 s, 3650 d ] ] }
  - &flag { type: boolean, required: false }
  - &share { type: cuelight.datatypes.Share, required: false }

data_types:
  cuelight.datatypes.Share:
    description: A count of nodes, or a share of them such as 25%.
    derived_from: string
  cuelight.datatypes.RateLimit:
    derived_from: tosca.datatypes.Root
    properties:
      count: { type: cuelight.datatypes.Share }
      per: { type: scalar-unit.time, constraints: [ in_range: [ 1 ms, 3650 d ] ] }
      key: { type: string, required: false }
  cuelight.datatypes.Storm:
    derived_from: tosca.datatypes.Root
    properties:
      condition: { type: string }
      over: { type: cuelight.datatypes.Share }
      settle: *time
  cuelight.datatypes.RootCause:
    derived_from: tosca.datatypes.Root
    properties:
      condition: { type: string }
      settle: *time
  cuelight.datatypes.Pick:
    derived_from: tosca.datatypes.Root
    properties:
      count: { type: integer, default: 1, constraints: [ greater_or_equal: 1 ] }
      order_by: { type: string, required: false }

artifact_types:
  cuelight.artifacts.Webhook:
    derived_from: tosca.artifacts.Implementation

policy_types:
  cuelight.policies.Guard:
    description: Limits what triggers do.
    derived_from: tosca.policies.Root
    properties:
      triggers: { type: list, required: false, entry_schema: { type: string } }
      cooldown: *time
      key: { type: string, required: false }
      group_by: { type: string, required: false }
      while_open: { type: string, required: false, constraints: [ valid_values: [ queue, skip ] ] }
      storm: { type: cuelight.datatypes.Storm, required: false }
      root_cause: { type: cuelight.datatypes.RootCause, required: false }
      rate_limit: { type: cuelight.datatypes.RateLimit, required: false }
      max_concurrent: *share
      max_unavailable: *share
      max_failures: { type: integer, required: false, constraints: [ greater_or_equal: 1 ] }
      pick: { type: cuelight.datatypes.Pick, required: false }
      fan_out: *flag
      max_event_age: *time
      stale_after: *time
      recheck: *flag
      approval: *flag
      approval_timeout: *time
      retries: { type: integer, required: false, constraints: [ in_range: [ 0, 100 ] ] }
      retry_backoff: *time
      on_interrupt: { type: string, required: false, constraints: [ valid_values: [ hold, retry ] ] }
      mode: { type: string, required: false, constraints: [ valid_values: [ enforce, shadow ] ] }
  cuelight.policies.Timer:
    description: Raises the event cuelight.timer.NAME, where NAME is the policy's.
    derived_from: tosca.policies.Root
    properties:
      every: { type: scalar-unit.time, required: false, constraints: [ in_range: [ 100 ms, 3650 d ] ] }
      cron: { type: string, required: false }
      time_zone: { type: string, required: false }

  cuelight.policies.Discovery:
    derived_from: tosca.policies.Root
    description: The node template that it targets makes no node of its own. Its instances are added at run time.
    properties:
      max_nodes:
        type: integer
        description: The most instances at a time.
        default: 100000
        constraints: [ in_range: [ 1, 1000000 ] ]
