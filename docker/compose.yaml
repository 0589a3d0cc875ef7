# Two replicas behind Traefik: docker compose --file docker/compose.yaml up --build
name: rhetor

x-rhetor: &rhetor
  image: rhetor:cpu
  pull_policy: never
  volumes: [models:/models]
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-replica: &replica
  <<: *rhetor
  restart: unless-stopped
  environment:
    # Taken from the shell, if it is set there.
    RHETOR_API_KEYS:
    # Long enough for the gateway's health check to see that a replica is stopping.
    RHETOR_DRAIN_DELAY: "3"
  stop_grace_period: 30s
  depends_on:
    pull: { condition: service_completed_successfully }

services:
  pull:
    <<: *rhetor
    build: { context: .., target: cpu }
    command: [pull]

  rhetor-1: *replica
  rhetor-2: *replica

  gateway:
    image: traefik:v3.7
    restart: unless-stopped
    ports: ["127.0.0.1:8080:8080"]
    environment:
      REPLICAS: http://rhetor-1:8080,http://rhetor-2:8080
    command:
      - --entrypoints.web.address=:8080
      - --entrypoints.web.transport.lifecycle.gracetimeout=25s
      - --providers.file.filename=/etc/traefik/gateway.yaml
      - --global.checknewversion=false
      - --global.sendanonymoususage=false
    volumes: [./gateway.yaml:/etc/traefik/gateway.yaml:ro]
    stop_grace_period: 30s
    depends_on:
      rhetor-1: { condition: service_healthy }
      rhetor-2: { condition: service_healthy }

volumes:
  models:
