$schema: http://json-schema.org/draft-07/schema#
title: Cuelight policy tests
type: object
required: [ tests ]
additionalProperties: false
properties:
  template: { description: service.yaml by default }
  inputs: { description: "A file, or a map" }
  tests:
    type: array
    items:
      type: object
      required: [ name ]
      additionalProperties: false
      properties:
        name: {}
        start: { description: The clock's first time }
        strict: { description: Every decision that makes a run must be expected }
        given: {}
        results: { $ref: "#/definitions/results" }
        forbid: { $ref: "#/definitions/patterns" }
        steps: { items: { $ref: "#/definitions/step" } }
definitions:
  results:
    items:
      additionalProperties: false
      properties: { node: {}, operation: {}, status: { examples: [ succeeded, failed, timed_out ] }, outputs: {}, response: {}, takes: {} }
  patterns:
    items:
      additionalProperties: false
      properties:
        trigger: {}
        node: {}
        event: {}
        outcome: { examples: [ fired, guarded, shadow, awaiting_approval, condition_false, condition_unknown, pending ] }
        reason: { description: A part of the reason }
        status: { examples: [ queued, running, succeeded, failed, cancelled ] }
        waiting_for: {}
        count: {}
        operation: {}
        with: { description: A part of what a request or a message sends }
        notice: {}
  step:
    type: object
    additionalProperties: false
    properties:
      at: { description: The time from the start }
      after: { description: The time from the step before }
      every: {}
      times: {}
      results: { $ref: "#/definitions/results" }
      given: { description: "Attributes, as `attr set` writes them" }
      add_nodes: { additionalProperties: { required: [ template ] } }
      remove_nodes: {}
      set: { description: "Attributes, as an event writes them" }
      event: {}
      nodes: {}
      select: {}
      data: {}
      id: {}
      age: {}
      source: { description: A source that gets `data` as its payload }
      subject: {}
      headers: {}
      alert: { properties: { name: {}, labels: {}, annotations: {}, status: { examples: [ firing, resolved ] } } }
      approve: {}
      reject: {}
      retry: {}
      cancel: {}
      pause: { properties: { node: {}, policy: {}, for: {} } }
      resume: { properties: { node: {}, policy: {} } }
      expect: { $ref: "#/definitions/patterns" }
      forbid: { $ref: "#/definitions/patterns" }
      expect_attributes: {}
