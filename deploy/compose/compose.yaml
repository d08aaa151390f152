# A sample database behind pgleash. Put an agent's service on the network `agents`, from which it
# reaches pgleash:6432 and pgleash:47852 but not the database.
name: pgleash

x-pgleash: &pgleash
  build: { context: ../.., dockerfile: deploy/Dockerfile }
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    db: { condition: service_healthy }

services:
  db:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_DB: shop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    volumes:
      - data:/var/lib/postgresql
      - ../../scripts/lib/shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro
    # Over TCP, which is closed while the sample is loaded.
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 30
    networks: [database]

  # `docker compose run --rm init` makes the roles and the secrets. Only it has the superuser's password.
  init:
    <<: *pgleash
    profiles: [setup]
    command: [init, --config, /etc/pgleash/pgleash.toml]
    environment:
      PGLEASH_ADMIN_DSN: postgres://postgres@db/shop
      PGPASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - secrets:/etc/pgleash
    networks: [database]

  pgleash:
    <<: *pgleash
    restart: unless-stopped
    command: [serve, --config, /etc/pgleash.toml, --log-format, json]
    volumes:
      - ./pgleash.toml:/etc/pgleash.toml:ro
      - secrets:/etc/pgleash:ro
      - state:/var/lib/pgleash
    ports:
      - 127.0.0.1:6432:6432
      - 127.0.0.1:47852:47852
    healthcheck:
      test: [CMD, /usr/bin/pgleash, probe, "http://127.0.0.1:47852/readyz"]
      interval: 5s
    # Draining takes up to 71 s under the default limits. Raise this with a policy's timeouts.
    stop_grace_period: 90s
    networks: [database, agents]

networks:
  agents:
  database: { internal: true }

volumes:
  data:
  secrets:
  state:
