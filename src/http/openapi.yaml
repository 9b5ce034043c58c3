openapi: 3.1.0
info:
  title: Cuelight
  version: "1"
  description: >-
    A 2xx answer to a post means that it is on disk. When the engine has tokens, each route needs
    the role that its tag names, or admin. Later releases may add fields.
security: [ { token: [] } ]
tags: [ { name: ingest }, { name: read }, { name: admin }, { name: open } ]

paths:
  /v1/events:
    post:
      operationId: sendEvents
      summary: Take envelopes or CloudEvents
      description: With `ce-` headers, the body is the data of a CloudEvent in binary mode.
      tags: [ ingest ]
      parameters: &wishes
        - { name: wait, in: query, description: Answer when the runs have ended, schema: &flag { type: boolean } }
        - { name: dry_run, in: query, description: "Decide, and store and run nothing", schema: *flag }
      requestBody:
        required: true
        content:
          application/json: { schema: { $ref: "#/components/schemas/Envelope" } }
          application/jsonl: { schema: { type: string, description: An envelope on each line } }
          application/cloudevents+json: { schema: &cloud { $ref: "#/components/schemas/CloudEvent" } }
          application/cloudevents-batch+json: { schema: { type: array, items: *cloud } }
      responses: &receipts
        "200": { description: Decided, content: &report { application/json: { schema: { $ref: "#/components/schemas/Report" } } } }
        "202": { description: "At least one was stored; `notices` names any that were not", content: *report }
        "400": { description: All were malformed, content: *report }
        "422": { description: All were refused, content: *report }
        "503": &unavailable { $ref: "#/components/responses/Unavailable" }
        4XX: &refused { $ref: "#/components/responses/Refused" }
  /v1/alertmanager:
    post:
      operationId: sendAlerts
      summary: Take a group of alerts from Alertmanager
      tags: [ ingest ]
      parameters: *wishes
      requestBody: &group
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/AlertGroup" } } }
      responses: *receipts
  /v1/grafana:
    parameters:
      - { name: X-Grafana-Alerting-Signature, in: header, description: Needed when a secret is set, schema: &text { type: string } }
      - { name: X-Grafana-Alerting-Timestamp, in: header, description: Seconds since 1970, schema: &count { type: integer } }
    post: { operationId: sendGrafanaAlerts, summary: Take a group of alerts from Grafana, tags: [ ingest ], requestBody: *group, responses: *receipts }
    put: { operationId: putGrafanaAlerts, summary: The same as a post, tags: [ ingest ], requestBody: *group, responses: *receipts }
  /v1/nodes:
    get:
      operationId: listNodes
      summary: The nodes with their attributes
      tags: [ read ]
      responses:
        "200":
          description: In template order
          content: { application/json: { schema: { type: array, items: { $ref: "#/components/schemas/Node" } } } }
        4XX: *refused
  /v1/decisions:
    get:
      operationId: listDecisions
      summary: The latest decisions
      tags: [ read ]
      parameters:
        - &node { name: node, in: query, schema: *text }
        - &policy { name: policy, in: query, schema: *text }
        - &status { name: status, in: query, description: Of the run, schema: &statuses { $ref: "#/components/schemas/Status" } }
        - &before { name: before, in: query, description: Only those with a lower `seq`, schema: *count }
        - &limit { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 10000, default: 1000 } }
        - &outcome { name: outcome, in: query, schema: &outcomes { $ref: "#/components/schemas/Outcome" } }
        - &trigger { name: trigger, in: query, schema: *text }
        - &event { name: event, in: query, description: A name or an id, schema: *text }
        - &since { name: since, in: query, schema: &time { type: string, format: date-time } }
        - &until { name: until, in: query, schema: *time }
      responses:
        "200":
          description: Oldest first
          content: { application/json: { schema: &decisions { type: array, items: { $ref: "#/components/schemas/Decision" } } } }
        4XX: *refused
  /v1/runs:
    get:
      operationId: listRuns
      summary: The latest runs
      tags: [ read ]
      parameters: [ *node, *policy, *trigger, *event, *status, *since, *until, *before, *limit ]
      responses:
        "200":
          description: Oldest first
          content: { application/json: { schema: &runs { type: array, items: &run { $ref: "#/components/schemas/Run" } } } }
        4XX: *refused
  /v1/runs/{id}:
    parameters: &id [ { name: id, in: path, required: true, schema: *text } ]
    get:
      operationId: getRun
      summary: One run
      tags: [ read ]
      responses: &one
        "200": { description: The run as it is now, content: { application/json: { schema: *run } } }
        "503": *unavailable
        4XX: *refused
  /v1/runs/{id}/approve:
    parameters: *id
    post:
      operationId: approveRun
      summary: Let a run that awaits approval start, if its condition still holds
      tags: [ admin ]
      requestBody: &remark { content: { application/json: { schema: { type: object, properties: { reason: *text } } } } }
      responses: *one
  /v1/runs/{id}/reject:
    parameters: *id
    post: { operationId: rejectRun, summary: Cancel a run that awaits approval, tags: [ admin ], requestBody: *remark, responses: *one }
  /v1/runs/{id}/retry:
    parameters: *id
    post: { operationId: retryRun, summary: Run again the steps that did not succeed, tags: [ admin ], requestBody: *remark, responses: *one }
  /v1/runs/{id}/cancel:
    parameters: *id
    post: { operationId: cancelRun, summary: End a queued or running run, tags: [ admin ], requestBody: *remark, responses: *one }
  /v1/pause:
    post:
      operationId: pause
      summary: Pause a node, a policy, or with neither everything
      tags: [ admin ]
      requestBody:
        content:
          application/json:
            schema: { type: object, properties: { node: *text, policy: *text, until: *time, reason: *text } }
      responses: &noted
        "200": { description: Its notice says what was done, content: *report }
        "503": *unavailable
        4XX: *refused
  /v1/resume:
    post:
      operationId: resume
      summary: Lift that pause, and have its guards forget their failures
      tags: [ admin ]
      requestBody: { content: { application/json: { schema: { type: object, properties: { node: *text, policy: *text, reason: *text } } } } }
      responses: *noted
  /v1/history:
    get:
      operationId: listRecords
      summary: The latest decisions, runs and notices, each with its `kind`
      tags: [ read ]
      parameters:
        [ { name: kind, in: query, schema: { enum: [ decision, run, notice ] } },
          *node, *policy, *trigger, *event, *outcome, *status, *since, *until, *before, *limit ]
      responses:
        "200": { description: Oldest first, content: { application/json: { schema: { type: array, items: &object { type: object } } } } }
        4XX: *refused
  /v1/feed:
    get:
      operationId: followRecords
      summary: The records that have changed since a cursor
      tags: [ read ]
      parameters: [ { name: after, in: query, description: The `cursor` of the last answer, schema: *count } ]
      responses:
        "200": { description: "`entries`, the next `cursor`, and `has_gap` if some were missed", content: &any { application/json: { schema: *object } } }
        4XX: *refused
  /v1/why:
    get:
      operationId: explain
      summary: As `cuelight why`
      tags: [ read ]
      parameters:
        [ *node, *trigger, *event, { name: at, in: query, schema: *time },
          { name: record, in: query, description: The `seq` of a decision or a run, schema: *count } ]
      responses: { "200": { description: "`explanations`, `runs`, `notices` and `remarks`", content: *any }, 4XX: *refused }
  /v1/nodes/{name}:
    parameters: &name [ { name: name, in: path, required: true, schema: *text } ]
    get:
      operationId: getNode
      summary: One node
      tags: [ read ]
      responses:
        "200": { description: As last committed, content: { application/json: { schema: { $ref: "#/components/schemas/Node" } } } }
        4XX: *refused
  /v1/nodes/{name}/chart:
    parameters: *name
    get:
      operationId: chartNode
      summary: A node's recent values, with thresholds and firings
      tags: [ read ]
      parameters: [ { name: minutes, in: query, schema: { type: integer, default: 60, maximum: 65535 } } ]
      responses: { "200": { description: "`since`, `until`, `series` by attribute, and `firings`", content: *any }, 4XX: *refused }
  /v1/topology:
    get:
      operationId: getTopology
      summary: As `cuelight graph --format json`
      tags: [ read ]
      responses: { "200": { description: "`nodes`, `relationships` and `triggers`", content: *any }, 4XX: *refused }
  /v1/status:
    get:
      operationId: getStatus
      summary: What is going on now
      tags: [ read ]
      responses:
        "200": { description: "`ready`, `template`, the count of `open_runs`, up to 1,000 of those `runs`, and `restraints`", content: *any }
        4XX: *refused
  /v1/session:
    get:
      operationId: getSession
      summary: Who the caller is
      tags: [ read ]
      responses: { "200": { description: "The token's `name` and `roles`", content: *any }, 4XX: *refused }
  /metrics:
    get:
      operationId: getMetrics
      summary: Metrics for Prometheus
      tags: [ read ]
      responses: { "200": { description: In its text format, content: { text/plain: { schema: *text } } }, 4XX: *refused }
  /healthz:
    get: { operationId: health, summary: The process lives, tags: [ open ], security: [], responses: { "200": { description: It does } } }
  /readyz:
    get:
      operationId: readiness
      summary: It is connected to every source, and can store, decide and act
      tags: [ open ]
      security: []
      responses: { "200": { description: It is }, "503": *unavailable }
  /openapi.json:
    get: { operationId: describe, summary: This description, tags: [ open ], security: [], responses: { "200": { description: As JSON } } }

components:
  securitySchemes:
    token: { type: http, scheme: bearer }
  responses:
    Refused:
      description: >-
        400 malformed, 401 no valid token or signature, 403 another role or origin, 404 no such
        route or run, 408 too slow, 409 not possible now, 413 too large, 415 an unknown compression
      content: &error { application/json: { schema: { type: object, required: [ error ], properties: { error: *text } } } }
    Unavailable:
      description: The engine is full, deploying or stopping. Send it again.
      headers: { Retry-After: { schema: *count } }
      content: *error
  schemas:
    Envelope:
      type: object
      additionalProperties: false
      anyOf: [ { required: [ event ] }, { required: [ attributes ] } ]
      properties:
        event: *text
        nodes: &texts { type: array, items: *text }
        select: *text
        data: {}
        attributes: { type: object, additionalProperties: { type: object } }
        id: { type: [ string, number ] }
        time: *time
        or_trigger: *flag
        caused_by: *text
    CloudEvent:
      type: object
      required: [ specversion, type, source, id ]
      properties: { specversion: *text, type: *text, source: *text, id: *text, subject: *text, time: *time, data: {}, data_base64: *text }
    AlertGroup:
      type: object
      required: [ alerts ]
      properties:
        truncatedAlerts: *count
        alerts:
          type: array
          items:
            type: object
            required: [ status, labels, startsAt ]
            properties:
              status: { enum: [ firing, resolved ] }
              labels: { type: object, required: [ alertname ], additionalProperties: *text }
              startsAt: *time
              fingerprint: *text
    Report:
      type: object
      properties:
        accepted: *count
        decisions: *decisions
        runs: *runs
        notices: { type: array, items: { $ref: "#/components/schemas/Notice" } }
        explanations: { type: array, description: Of a dry run, items: *object }
        error: *text
    Node:
      type: object
      required: [ name, type, attributes ]
      properties: { name: *text, type: *text, attributes: { type: object } }
    Outcome:
      enum: [ fired, condition_false, condition_unknown, pending, out_of_schedule, not_applicable, guarded, shadow, awaiting_approval ]
    Status:
      enum: [ queued, running, succeeded, failed, timed_out, interrupted, cancelled ]
    Decision:
      type: object
      required: [ event, policy, trigger, node, outcome, reason, run, seq, time ]
      properties:
        event: *text
        policy: *text
        trigger: *text
        node: *text
        outcome: *outcomes
        reason: *text
        run: { type: [ object, "null" ], properties: { id: *text, status: *statuses } }
        event_id: *text
        by: *text
        template: *count
        seq: *count
        time: *time
        first_time: *time
        count: *count
    Run:
      type: object
      required: [ id, status, node, steps, seq, time ]
      properties:
        id: *text
        status: *statuses
        node: *text
        event: &maybe { type: [ string, "null" ] }
        policy: *maybe
        trigger: *maybe
        reason: *maybe
        seq: *count
        time: *time
        started: *maybe
        ended: *maybe
        guards: *texts
        approval: { type: object, description: There while it awaits one, properties: { expires: *time } }
        attempts: { type: array, items: { type: object, properties: { status: *statuses, reason: *maybe, ended: *time } } }
        interventions:
          type: array
          items: { type: object, properties: { action: { enum: [ approve, reject, retry, cancel ] }, by: *text, reason: *maybe, time: *time } }
        steps:
          type: array
          items:
            type: object
            properties: { operation: *text, host: *text, status: *statuses, exit_code: { type: [ integer, "null" ] }, output: *text }
    Notice:
      type: object
      required: [ cause, reason ]
      properties: { cause: *text, reason: *text, by: *text, seq: *count, time: *time, count: *count }
