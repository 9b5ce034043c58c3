ARG BUILD_IMAGE=rust:1-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
ARG PROFILE=release
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --profile "$PROFILE" --root /installed && rm -rf target

FROM ${RUNTIME_IMAGE}
# What operations need: SSH, playbooks, and the authorities that sign webhooks' certificates.
ARG PACKAGES="ansible-core ca-certificates openssh-client python3"
RUN dpkg -s $PACKAGES >/dev/null 2>&1 || \
    { apt-get update && apt-get install -y --no-install-recommends $PACKAGES && rm -rf /var/lib/apt/lists/*; }
COPY --from=build /installed/bin/ /usr/local/bin/
# Ansible and SSH keep their files in the user's home.
RUN useradd --system --create-home cuelight && install -d -o cuelight -m 700 /var/lib/cuelight && install -d -o cuelight /tokens
USER cuelight
ENV CUELIGHT_INSTANCE_PATH=/var/lib/cuelight
VOLUME /var/lib/cuelight
ENTRYPOINT ["cuelight"]
