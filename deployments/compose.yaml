# A Prefect server on PostgreSQL, and a worker with one project. docs/operations.md has the commands.
name: nightgate

x-nightgate: &nightgate
  build:
    context: ..
    dockerfile: deployments/Dockerfile
  init: true
  restart: unless-stopped

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password of letters and digits}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s

  server:
    <<: *nightgate
    command: [prefect, server, start, --host, 0.0.0.0]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?choose one like user:password}
      PREFECT_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING}
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/nightgate/ui
      # Where the links in notifications lead.
      PREFECT_UI_URL: ${PREFECT_UI_URL:-http://127.0.0.1:4200}
    ports:
      # To reach it from CI, put a proxy with TLS in front.
      - 127.0.0.1:4200:4200
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      start_period: 90s

  worker:
    <<: *nightgate
    command: [prefect, worker, start, --pool, evals, --type, process]
    working_dir: /project
    environment:
      PREFECT_API_URL: http://server:4200/api
      PREFECT_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING}
      PREFECT_WORKER_QUERY_SECONDS: "2"
      NIGHTGATE_HOME: /store
    # The system's and the judges' credentials, and the webhook.
    env_file:
      - path: ${NIGHTGATE_PROJECT}/.env
        required: false
    volumes:
      - ${NIGHTGATE_PROJECT:?give the absolute path of the project's folder}:/project:ro
      - store:/store
    depends_on:
      server:
        condition: service_healthy

volumes:
  database:
  store:
