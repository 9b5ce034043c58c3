# NATS and the engine, serving policies/self-healing, with Prometheus and Alertmanager watching it.
# SERVICE_FOLDER names a folder with another service.yaml.
# For three servers and three engines instead: docker compose --profile cluster up engine-1 engine-2 engine-3
x-engine: &engine
  image: ${ENGINE_IMAGE:-cuelight}
  build:
    context: .
    args:
      BUILD_IMAGE: ${BUILD_IMAGE:-rust:1-bookworm}
      RUNTIME_IMAGE: ${RUNTIME_IMAGE:-debian:bookworm-slim}
      PROFILE: ${PROFILE:-release}
  # Reaps the processes that operations leave running.
  init: true
  # Longer than the engine's own --grace.
  stop_grace_period: 35s
  restart: unless-stopped

x-cluster-nats: &cluster-nats
  image: ${NATS_IMAGE:-nats:2.11}
  profiles: [cluster]
  restart: unless-stopped

x-cluster-engine: &cluster-engine
  <<: *engine
  profiles: [cluster]
  # The first engine to start makes up the cluster's key. Of several links to one name, only one succeeds.
  entrypoint: ["sh", "-ec"]
  command:
    - |
      fresh=$$(mktemp -p /tokens)
      od -An -N32 -tx1 -w32 /dev/urandom | tr -d ' ' >"$$fresh"
      ln "$$fresh" "$$CUELIGHT_CLUSTER_KEY_FILE" 2>/dev/null || true
      rm "$$fresh"
      exec cuelight serve /service --cluster
  environment:
    CUELIGHT_CLUSTER_KEY_FILE: /tokens/cluster-key
    CUELIGHT_NATS: nats-1,nats-2,nats-3
  depends_on: [nats-1, nats-2, nats-3]

services:
  nats:
    image: ${NATS_IMAGE:-nats:2.11}
    command: ["-js", "-sd", "/data"]
    # It has no accounts here, so only this machine may reach it.
    ports: ["127.0.0.1:${NATS_PORT:-4222}:4222"]
    volumes: ["nats:/data"]
    restart: unless-stopped

  engine:
    <<: *engine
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

  nats-1:
    <<: *cluster-nats
    command: ["-c", "/nats.conf", "-n", "nats-1", "--routes", &routes "nats://nats-1:6222,nats://nats-2:6222,nats://nats-3:6222"]
    ports: ["127.0.0.1:${NATS_1_PORT:-4223}:4222"]
    volumes: ["nats-1:/data", &settings "./deploy/nats-cluster.conf:/nats.conf:ro"]

  nats-2:
    <<: *cluster-nats
    command: ["-c", "/nats.conf", "-n", "nats-2", "--routes", *routes]
    ports: ["127.0.0.1:${NATS_2_PORT:-4224}:4222"]
    volumes: ["nats-2:/data", *settings]

  nats-3:
    <<: *cluster-nats
    command: ["-c", "/nats.conf", "-n", "nats-3", "--routes", *routes]
    ports: ["127.0.0.1:${NATS_3_PORT:-4225}:4222"]
    volumes: ["nats-3:/data", *settings]

  engine-1:
    <<: *cluster-engine
    hostname: engine-1
    volumes: ["engine-1:/var/lib/cuelight", &key "cluster-key:/tokens", &service "${SERVICE_FOLDER:-./policies/starter}:/service:ro"]

  engine-2:
    <<: *cluster-engine
    hostname: engine-2
    volumes: ["engine-2:/var/lib/cuelight", *key, *service]

  engine-3:
    <<: *cluster-engine
    hostname: engine-3
    volumes: ["engine-3:/var/lib/cuelight", *key, *service]

volumes:
  nats-1:
  nats-2:
  nats-3:
  engine-1:
  engine-2:
  engine-3:
  cluster-key:
  nats:
  instance:
  tokens:
