# Strict about Cuelight's own constructs. It is lenient about the rest, since TOSCA's dialects differ there.
$schema: http://json-schema.org/draft-07/schema#
title: A Cuelight template
type: object
required: [ tosca_definitions_version ]
properties:
  tosca_definitions_version: { examples: [ tosca_simple_yaml_1_3, tosca_2_0 ] }
  description: {}
  metadata: {}
  imports: { description: Files with more types }
  dsl_definitions: { description: A place for YAML anchors }
  node_types: { $ref: "#/definitions/types" }
  relationship_types: { $ref: "#/definitions/types" }
  capability_types: { $ref: "#/definitions/types" }
  data_types: { $ref: "#/definitions/types" }
  group_types: { $ref: "#/definitions/types" }
  policy_types: { $ref: "#/definitions/types" }
  topology_template: { $ref: "#/definitions/topology" }
  service_template: { $ref: "#/definitions/topology" }
definitions:
  function: { type: object, maxProperties: 1, propertyNames: { pattern: '^(\$|get_|concat$|join$|token$)' } }
  time: { description: "A time, such as 30 s or 5 m" }
  condition: { description: "A condition, such as cpu > 90" }
  parameters:
    additionalProperties:
      properties:
        type: { examples: [ string, integer, float, boolean, list, map, timestamp, scalar-unit.size, scalar-unit.time ] }
        default: {}
        required: {}
        description: {}
        metadata: { properties: { cuelight.sensitive: { description: Keeps the value out of logs and the history } } }
  types:
    additionalProperties:
      properties:
        derived_from: { examples: [ tosca.nodes.Root, tosca.nodes.Compute ] }
        properties: { $ref: "#/definitions/parameters" }
        attributes: { $ref: "#/definitions/parameters" }
        interfaces: {}
        requirements: {}
        capabilities: {}
  topology:
    properties:
      inputs: { $ref: "#/definitions/parameters" }
      outputs: {}
      groups: { additionalProperties: { properties: { type: {}, members: {} } } }
      workflows: {}
      node_templates:
        additionalProperties:
          properties: { type: { examples: [ Compute, tosca.nodes.Root ] }, properties: {}, attributes: {}, requirements: {}, interfaces: {}, metadata: {} }
      policies:
        items: { additionalProperties: { $ref: "#/definitions/policy" } }
        additionalProperties: { $ref: "#/definitions/policy" }
  policy:
    properties:
      type: {}
      targets: { description: "Nodes, groups or types, or a selection. Every node by default." }
      properties: {}
      triggers: { additionalProperties: { $ref: "#/definitions/trigger" } }
  trigger:
    properties:
      event: { description: "The name of an event or an alert, or a pattern" }
      condition: { $ref: "#/definitions/condition" }
      action: { $ref: "#/definitions/activities" }
      on_failure: { $ref: "#/definitions/activities" }
      always: { $ref: "#/definitions/activities" }
      schedule: { properties: { start_time: {}, end_time: {} } }
      target_filter: {}
  activities:
    items:
      # An activity with an `implementation` is an operation, whatever its name.
      anyOf:
        - { type: object, additionalProperties: { type: object, required: [ implementation ] } }
        - $ref: "#/definitions/activity"
  activity:
    properties:
      run: { description: A script or a playbook to run on the target }
      call_operation: { description: An operation of the target's type }
      set: { description: Attributes to write }
      set_state: {}
      wait: { $ref: "#/definitions/time" }
      delegate: { examples: [ replace, deploy, undeploy ] }
      inline: { description: A workflow }
      verify:
        required: [ condition, within ]
        additionalProperties: false
        properties: { condition: { $ref: "#/definitions/condition" }, within: { $ref: "#/definitions/time" }, for: { $ref: "#/definitions/time" } }
      approve:
        additionalProperties: false
        properties: { within: { $ref: "#/definitions/time" }, to: { description: A channel }, text: {} }
      if:
        required: [ condition ]
        additionalProperties: false
        properties: { condition: { $ref: "#/definitions/condition" }, then: { $ref: "#/definitions/activities" }, else: { $ref: "#/definitions/activities" } }
      escalate: { type: array, items: { $ref: "#/definitions/activities" } }
      scale: { required: [ node ], additionalProperties: false, properties: { node: {}, by: {}, to: {} } }
      message:
        required: [ to ]
        additionalProperties: false
        properties: { to: { description: A channel }, text: {}, json: {}, severity: { examples: [ info, warning, error, critical ] } }
      http:
        required: [ url ]
        additionalProperties: false
        properties: { url: {}, method: { examples: [ GET, POST, PUT, PATCH, DELETE ] }, headers: {}, json: {}, body: {}, expect: {}, outputs: {}, timeout: { $ref: "#/definitions/time" } }
      request:
        required: [ subject ]
        additionalProperties: false
        properties: { subject: {}, headers: {}, json: {}, body: {}, expect: {}, outputs: {}, timeout: { $ref: "#/definitions/time" } }
