# NATS and the engine, serving the quick start. SERVICE_FOLDER names a folder with another service.yaml.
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
    command: ["serve", "/service/service.yaml", "--deploy"]
    environment:
      CUELIGHT_NATS: nats://nats:4222
    volumes:
      - ${SERVICE_FOLDER:-./policies/quickstart}:/service:ro
      - instance:/var/lib/cuelight
    depends_on: [nats]
    # Reaps the processes that operations leave running.
    init: true
    # Longer than the engine's own --grace.
    stop_grace_period: 35s
    restart: unless-stopped

volumes:
  nats:
  instance:
