tosca_definitions_version: tosca_2_0

description: A database, applications and web servers. Only the cause of an outage is restarted, and nothing in a storm.

capability_types:
  Serves: {}

relationship_types:
  DependsOn: {}

node_types:
  Service:
    capabilities: { service: Serves }
    requirements:
      - dependency: { capability: Serves, relationship: DependsOn }

service_template:
  node_templates:
    db: { type: Service }
    app: { type: Service, count: 4, requirements: [ dependency: db ] }
    web:
      type: Service
      count: 5
      requirements:
        - dependency: { node: app, count: 4 }

  policies:
    - heal:
        type: cuelight.policies.Guard
        targets: [ Service ]
        properties:
          cooldown: 30 m
          root_cause: { condition: "alert_active()", settle: 1 m }
          storm: { condition: "alert_active()", over: 40%, settle: 1 m }
        triggers:
          restart:
            event: ServiceDown
            action:
              - run: restart.sh
              - verify: { condition: "!alert_active(ServiceDown)", within: 10 m }
