tosca_definitions_version: tosca_simple_yaml_1_3

description: A database, applications and web servers. Only the cause of an outage is restarted, and nothing in a storm.

node_types:
  Service:
    derived_from: tosca.nodes.Root

topology_template:
  node_templates:
    db: { type: Service }
    app: { type: Service, count: 4, requirements: [ dependency: db ] }
    web:
      type: Service
      count: 5
      requirements:
        - dependency: { targets: app }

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
