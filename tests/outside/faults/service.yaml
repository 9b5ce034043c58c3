tosca_definitions_version: tosca_simple_yaml_1_3
node_types:
  Server:
    interfaces:
      Care:
        operations:
          act: { implementation: { primary: act.sh, timeout: 20 } }
  Plain: { derived_from: Server }
  Limited: { derived_from: Server }
  Retried: { derived_from: Server }
  Cooled: { derived_from: Server }
  Rated: { derived_from: Server }
  Staged: { derived_from: Server }
topology_template:
  node_templates:
    plain-0: { type: Plain }
    plain-1: { type: Plain }
    plain-2: { type: Plain }
    plain-3: { type: Plain }
    limited-0: { type: Limited }
    limited-1: { type: Limited }
    limited-2: { type: Limited }
    limited-3: { type: Limited }
    retried-0: { type: Retried }
    retried-1: { type: Retried }
    retried-2: { type: Retried }
    retried-3: { type: Retried }
    cooled-0: { type: Cooled }
    rated-0: { type: Rated }
    rated-1: { type: Rated }
    rated-2: { type: Rated }
    rated-3: { type: Rated }
    staged-0: { type: Staged }
    staged-1: { type: Staged }
    staged-2: { type: Staged }
    staged-3: { type: Staged }
    passing: { type: Server }
  groups:
    staged: { type: tosca.groups.Root, members: [ staged-0, staged-1, staged-2, staged-3 ] }
  workflows:
    stages:
      steps:
        settle: { target: staged, activities: [ wait: 500 ms ], on_success: [ act ] }
        act: { target: staged, activities: [ call_operation: Care.act, wait: 500 ms ] }
  policies:
    - plain:
        type: tosca.policies.Root
        targets: [ Plain ]
        triggers:
          plain: { event: plain.*, action: &act [ call_operation: Care.act ] }
          quiet: { event: quiet.*, condition: "state = 'stopped'", action: *act }
    - limited:
        type: cuelight.policies.Guard
        targets: [ Limited ]
        properties: { max_concurrent: 2 }
        triggers: { limited: { event: limited.*, action: *act } }
    - retried:
        type: cuelight.policies.Guard
        targets: [ Retried ]
        properties: { on_interrupt: retry, retries: 2, retry_backoff: 100 ms }
        triggers: { retried: { event: retried.*, action: *act } }
    - cooled:
        type: cuelight.policies.Guard
        targets: [ Cooled ]
        properties: { cooldown: 8 s }
        triggers: { cooled: { event: cooled.*, action: *act } }
    - rated:
        type: cuelight.policies.Guard
        targets: [ Rated ]
        properties: { rate_limit: { count: 3, per: 8 s } }
        triggers: { rated: { event: rated.*, action: *act } }
    - staged:
        type: tosca.policies.Root
        targets: [ Staged ]
        triggers: { staged: { event: staged.*, action: [ delegate: stages ] } }
    - fleet:
        type: cuelight.policies.Discovery
        targets: [ passing ]
        properties: { from_events: "passing-[0-9]+", remove_after: 3 s }
    - passing:
        type: tosca.policies.Root
        targets: [ passing ]
        triggers: { passing: { event: passing.*, action: *act } }
