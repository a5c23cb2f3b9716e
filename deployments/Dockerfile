# One image for the Prefect server and the worker. Build it from the repository's root:
#   docker build -f deployments/Dockerfile -t nightgate .
FROM python:3.12-slim

RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*
COPY . /source
RUN pip install --no-cache-dir "/source[s3]" && useradd --create-home nightgate && install -d -o nightgate /store

ENV DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false
USER nightgate
