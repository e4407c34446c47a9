# Two replicas on one PostgreSQL. In this directory:
#
#   install -m 600 /dev/null .env
#   printf 'HOLDPOINT_KEY=%s\nPOSTGRES_PASSWORD=%s\n' $(openssl rand -hex 32) $(openssl rand -hex 16) > .env
#   echo ORDERS_URL=https://orders.example.com >> .env
#   keys() { docker compose run --rm --no-deps -u "$(id -u)" -v "$PWD/config:/edit" first keys add --config /edit/holdpoint.yaml "$@"; }
#   keys --person alice
#   keys --agent support-bot --acts-for alice
#   docker compose up
#
# A call parked on either replica can be decided on the other. Keep .env: without its key the
# ledger cannot be read.
x-replica: &replica
  build: {context: ../.., dockerfile: examples/docker/Dockerfile}
  environment:
    HOLDPOINT_DB: postgres://holdpoint:${POSTGRES_PASSWORD:?}@postgres/holdpoint
    HOLDPOINT_KEY: ${HOLDPOINT_KEY:?}
    ORDERS_URL: ${ORDERS_URL:?}
  volumes: ["./config:/etc/holdpoint:ro"]
  depends_on: {postgres: {condition: service_healthy}}
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 930s

services:
  first:
    <<: *replica
    ports: ["127.0.0.1:8480:8480", "127.0.0.1:8481:8481"]
  second:
    <<: *replica
    ports: ["127.0.0.1:8580:8480", "127.0.0.1:8581:8481"]
  postgres:
    image: postgres:15
    environment: {POSTGRES_USER: holdpoint, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}"}
    volumes: ["ledger:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, holdpoint], interval: 2s, retries: 30}
    restart: unless-stopped

volumes:
  ledger:
