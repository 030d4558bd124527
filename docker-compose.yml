# Sluice with PostgreSQL and ElasticMQ. See docs/guides/operations.md.
name: sluice

services:
  sluice:
    build: .
    command: [serve, --watch]
    environment:
      SLUICE_DATABASE_URL: postgres://sluice@postgres/sluice?sslmode=disable
      # Apart from the URL, so that it needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?put a password of your own in .env}
      # Without it, the log has a link that makes the first administrator.
      SLUICE_ADMIN_TOKEN: ${SLUICE_ADMIN_TOKEN:-}
      SQS_ENDPOINT: http://elasticmq:9324
      # ElasticMQ checks no credentials, but the SDK wants some.
      AWS_ACCESS_KEY_ID: local
      AWS_SECRET_ACCESS_KEY: local
      AWS_REGION: us-east-1
      AWS_EC2_METADATA_DISABLED: "true"
    volumes:
      - ./deploy/compose/channels:/etc/sluice/channels:ro
      # On disk, because a remote file is downloaded here before it is split.
      - /tmp
    ports:
      - 127.0.0.1:8080:8080
    depends_on:
      postgres: {condition: service_healthy}
      elasticmq: {condition: service_healthy}
    healthcheck:
      test: [CMD, sluice, health]
      interval: 5s
      timeout: 6s
      start_period: 30s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Above --stop-timeout.
    stop_grace_period: 45s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: sluice
      POSTGRES_DB: sluice
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put a password of your own in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up a new volume listens on a socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=sluice, --dbname=sluice]
      interval: 5s
      timeout: 5s
      start_period: 60s
    restart: unless-stopped

  elasticmq:
    image: softwaremill/elasticmq-native:1.6.16
    volumes:
      - ./deploy/compose/elasticmq.conf:/opt/elasticmq.conf:ro
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9324/health"]
      interval: 5s
      timeout: 5s
      start_period: 30s
    restart: unless-stopped

volumes:
  postgres:
