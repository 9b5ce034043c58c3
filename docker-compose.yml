# NATS and the engine, serving policies/self-healing, with Prometheus and Alertmanager watching it.
# SERVICE_FOLDER names a folder with another service.yaml.
services:
  nats:
    image: ${NATS_IMAGE:-nats:2.11}
    command: ["-js", "-sd", "/data"]
    # It has no accounts here, so only this machine may reach it.
    ports: ["127.0.0.1:${NATS_PORT:-4222}:4222"]
    volumes: ["nats:/data"]
    restart: unless-stopped

  engine:
    image: ${ENGINE_IMAGE:-cuelight}
    build:
      context: .
      args:
        BUILD_IMAGE: ${BUILD_IMAGE:-rust:1-bookworm}
        RUNTIME_IMAGE: ${RUNTIME_IMAGE:-debian:bookworm-slim}
        PROFILE: ${PROFILE:-release}
    # The first start makes up Alertmanager's token.
    entrypoint: ["sh", "-ec"]
    command:
      - |
        [ -s /tokens/alertmanager ] || od -An -N24 -tx1 -w24 /dev/urandom | tr -d ' \n' >/tokens/alertmanager
        export CUELIGHT_TOKENS="alertmanager:ingest:$$(cat /tokens/alertmanager)"
        [ ! -e /service/monitoring/inputs.yaml ] || inputs=--inputs=/service/monitoring/inputs.yaml
        exec cuelight serve /service/service.yaml $$inputs --deploy --listen 0.0.0.0:8620
    environment:
      CUELIGHT_NATS: nats://nats:4222
    volumes:
      - ${SERVICE_FOLDER:-./policies/self-healing}:/service:ro
      - instance:/var/lib/cuelight
      - tokens:/tokens
    depends_on: [nats]
    # Reaps the processes that operations leave running.
    init: true
    # Longer than the engine's own --grace.
    stop_grace_period: 35s
    restart: unless-stopped

  prometheus:
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    command: ["--config.file=/monitoring/prometheus.yml", "--storage.tsdb.path=/prometheus"]
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["${MONITORING_FOLDER:-./policies/self-healing/monitoring}:/monitoring:ro"]
    depends_on: [alertmanager]
    restart: unless-stopped

  alertmanager:
    image: ${ALERTMANAGER_IMAGE:-prom/alertmanager:v0.28.1}
    command: ["--config.file=/monitoring/alertmanager.yml", "--storage.path=/alertmanager", "--cluster.listen-address="]
    volumes:
      - ${MONITORING_FOLDER:-./policies/self-healing/monitoring}:/monitoring:ro
      - tokens:/tokens:ro
    depends_on: [engine]
    restart: unless-stopped

volumes:
  nats:
  instance:
  tokens:
