# Cuelight's own types. It has them built in; import this file so that other TOSCA tools know them too.
tosca_definitions_version: tosca_simple_yaml_1_3

dsl_definitions:
  - &time { type: scalar-unit.time, required: false, constraints: [ in_range: [ 0 s, 3650 d ] ] }
  - &flag { type: boolean, required: false }
  - &text { type: string, required: false }
  - &texts { type: cuelight.datatypes.Texts, required: false }
  - &expressions { type: map, required: false, entry_schema: { type: string } }
  - &count { type: integer, required: false, constraints: [ in_range: [ 0, 1000000 ] ] }
  - &period { type: scalar-unit.time, required: false, constraints: [ in_range: [ 100 ms, 30 d ] ] }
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
  cuelight.datatypes.Texts:
    description: A list of texts. Cuelight also takes one alone.
    derived_from: list
    entry_schema: { type: string }
  cuelight.datatypes.Kubernetes:
    derived_from: tosca.datatypes.Root
    properties: { kind: { type: string }, namespace: *text, selector: *text }
  cuelight.datatypes.Bucket:
    derived_from: tosca.datatypes.Root
    properties: { bucket: { type: string }, keys: *text }
  cuelight.datatypes.Signature:
    derived_from: tosca.datatypes.Root
    properties: { header: { type: string }, secret: { type: string } }
  cuelight.datatypes.Query:
    derived_from: tosca.datatypes.Root
    properties: { url: { type: string }, query: { type: string } }
  cuelight.datatypes.PagerDuty:
    derived_from: tosca.datatypes.Root
    properties: { routing_key: { type: string }, url: *text }
  cuelight.datatypes.Subject:
    derived_from: tosca.datatypes.Root
    properties: { subject: { type: string } }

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
    description: The node template that it targets makes no node of its own. Its instances are found at run time.
    properties:
      file: *texts
      url: *text
      prometheus: *text
      ansible: *texts
      variables: *texts
      kubernetes: { type: cuelight.datatypes.Kubernetes, required: false }
      nats_kv: { type: cuelight.datatypes.Bucket, required: false }
      from_events: *text
      name: *text
      when: *text
      attributes: *expressions
      requirements: *expressions
      alert_node: *text
      refresh: *period
      remove_after: *text
      max_nodes:
        type: integer
        description: The most instances at a time.
        default: 100000
        constraints: [ in_range: [ 1, 1000000 ] ]
  cuelight.policies.Scaling:
    derived_from: tosca.policies.Root
    description: The node template that it targets has as many instances as `scale` asks for.
    properties:
      min_instances: *count
      max_instances: { type: integer, constraints: [ in_range: [ 1, 1000000 ] ] }
      default_instances: *count
      remove_first: *text
  cuelight.policies.Source:
    derived_from: tosca.policies.Root
    description: Makes events and attributes of any JSON that comes to /v1/hooks/NAME, or on a NATS subject.
    properties:
      subject: *text
      stream: *text
      signature: { type: cuelight.datatypes.Signature, required: false }
      each: *text
      when: *text
      event: *text
      node: *text
      id: *text
      time: *text
      attributes: *expressions
  cuelight.policies.Probe:
    derived_from: tosca.policies.Root
    description: Writes the result of a request, a connection or a query into an attribute of each target.
    properties:
      http: *text
      tcp: *text
      prometheus: { type: cuelight.datatypes.Query, required: false }
      attribute: { type: string }
      every: *period
      timeout: *period
  cuelight.policies.Channel:
    derived_from: tosca.policies.Root
    description: A place to which `message` and `approve` post.
    properties:
      slack: *text
      teams: *text
      pagerduty: { type: cuelight.datatypes.PagerDuty, required: false }
      nats: { type: cuelight.datatypes.Subject, required: false }
