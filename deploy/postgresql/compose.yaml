# Collects a tracker's events on port 8080, and loads them into PostgreSQL. docs/deployment.md shows how to try it.
name: snowbridge-py-postgresql

services:
  postgresql:
    image: postgres:15
    environment:
      POSTGRES_USER: snowplow
      POSTGRES_DB: snowplow
      POSTGRES_PASSWORD: ${PGPASSWORD:?set it to a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    ports:
      - 127.0.0.1:5432:5432
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, snowplow]
      interval: 2s
      retries: 30
    restart: unless-stopped

  snowbridge:
    build:
      context: ../..
      args: { EXTRAS: postgresql }
    depends_on:
      postgresql: { condition: service_healthy }
    environment:
      ACCEPT_LIMITED_USE_LICENSE: ${ACCEPT_LIMITED_USE_LICENSE:?set it to yes}
      DATABASE_URL: postgresql://snowplow@postgresql/snowplow
      PGPASSWORD: ${PGPASSWORD:?set it to a password for the database}
      PII_SALT: ${PII_SALT:?set it to a long random text}
      TMPDIR: /var/tmp
    volumes:
      - ./config.hcl:/tmp/config.hcl:ro
      - ../../examples/collector/iglu:/etc/iglu:ro
      - ../../examples/collector/resolver.json:/etc/resolver.json:ro
      # A new volume gets the rights of the image's folder, and every user may write to this one.
      - spool:/var/tmp
    ports:
      - 127.0.0.1:8080:8080
    read_only: true
    restart: unless-stopped
    stop_grace_period: 60s

volumes:
  database:
  spool:
