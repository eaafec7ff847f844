# docs/deploy.md describes both profiles:
#   docker compose --profile server up --detach     a laboratory's own server
#   docker compose --profile emulators up           a throwaway cluster, on Google's Pub/Sub emulator
name: cytotriage

# No `image` here: Compose fails when two services build the same tag. The builds share their layers.
x-cytotriage: &cytotriage
  build: {context: ., target: services}
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  stop_grace_period: 20s
  logging: {driver: local} # which rotates

x-ready: &ready
  test:
    - CMD
    - python
    - -c
    - from urllib.request import *; import os; build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{os.environ['CYTOTRIAGE_METRICS_PORT']}/readyz")
  start_period: 2m

x-cluster-settings: &cluster-settings
  CYTOTRIAGE_DATABASE_URL: postgresql://postgres@postgres:5432/postgres
  CYTOTRIAGE_REDIS_URL: redis://redis:6379/0
  CYTOTRIAGE_BUCKET: lab-slides
  CYTOTRIAGE_WORK_BUCKET: lab-work
  CYTOTRIAGE_SUBSCRIPTION: projects/cytotriage-test/subscriptions/lab-dispatcher
  CYTOTRIAGE_HOST: 0.0.0.0
  CYTOTRIAGE_METRICS_PORT: 9400
  CYTOTRIAGE_PUBLIC_URL: http://localhost:8080
  STORAGE_EMULATOR_HOST: http://storage:4443
  PUBSUB_EMULATOR_HOST: pubsub:8085
  GOOGLE_CLOUD_PROJECT: cytotriage-test
  NO_GCE_CHECK: "true"

x-cluster: &cluster
  <<: *cytotriage
  profiles: [emulators]
  environment: *cluster-settings
  volumes: [/tmp]
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_started}
    storage: {condition: service_started}
  healthcheck: *ready

services:
  server:
    <<: *cytotriage
    image: cytotriage
    profiles: [server]
    command: [serve, --watch, /scans, --tls-cert, /tls/chain.pem, --tls-key, /tls/key.pem]
    restart: unless-stopped
    env_file: [{path: .env, required: false}]
    environment:
      CYTOTRIAGE_HOST: 0.0.0.0
      CYTOTRIAGE_DATA: /data
      CYTOTRIAGE_PORT: 8443
      CYTOTRIAGE_METRICS_PORT: 9400
      CYTOTRIAGE_PUBLIC_URL: ${CYTOTRIAGE_PUBLIC_URL:-https://localhost}
    ports: ["443:8443", "127.0.0.1:9400:9400"]
    volumes:
      - data:/data
      - /tmp
      # A share that is not mounted must be an error, and not a new, empty folder.
      - {type: bind, source: "${SCANS:-./scans}", target: /scans, read_only: true, bind: {create_host_path: false}}
      - {type: bind, source: "${TLS:-./tls}", target: /tls, read_only: true, bind: {create_host_path: false}}
      - ${LAB:-./lab}:/etc/lab:ro # the profiles and the logo, if there are any
    healthcheck: *ready

  postgres:
    profiles: [emulators]
    image: postgres:17
    environment: {POSTGRES_HOST_AUTH_METHOD: trust}
    tmpfs: [/var/lib/postgresql/data] # the emulators forget everything too
    healthcheck: {test: [CMD, pg_isready, --host, 127.0.0.1], interval: 2s, retries: 30}
  redis:
    profiles: [emulators]
    image: redis:7.2
    command: [--save, "", --maxmemory-policy, noeviction]
  pubsub:
    profiles: [emulators]
    image: google/cloud-sdk:emulators
    command: [gcloud, beta, emulators, pubsub, start, --host-port=0.0.0.0:8085]
  storage: # Google has no emulator of Cloud Storage
    <<: *cluster
    entrypoint: [python, -m, tests.emulator.storage_alone]
    command: [--host, 0.0.0.0, --port, "4443", --folder, /tmp/objects]
    working_dir: /source
    volumes: [/tmp, "./tests/emulator:/source/tests/emulator:ro"]
    depends_on: [pubsub]
    healthcheck: {disable: true}
  migrate:
    <<: *cluster
    command: [migrate]
    depends_on: {postgres: {condition: service_healthy}}
    healthcheck: {disable: true}
  dispatcher: {<<: *cluster, command: [run, dispatcher]}
  tiler: {<<: *cluster, command: [run, tiler]}
  inference: {<<: *cluster, command: [run, inference]}
  aggregator: {<<: *cluster, command: [run, aggregator]}
  api:
    <<: *cluster
    command: [run, api]
    environment: {<<: *cluster-settings, CYTOTRIAGE_PORT: 8000}
    expose: [8000]
  methylation:
    <<: *cluster
    command: [run, methylation]
    environment: {<<: *cluster-settings, CYTOTRIAGE_PORT: 8081}
    ports: ["127.0.0.1:8081:8081"]
  gateway: # one address for the dashboard's two services, as a cluster's ingress gives
    profiles: [emulators]
    image: caddy:2.11
    configs: [{source: gateway, target: /etc/caddy/Caddyfile}]
    ports: ["127.0.0.1:8080:8080"]
    depends_on: [api, methylation]
  uploader:
    <<: *cluster
    build: {context: ., target: uploader}
    command: [upload, /scans, --scanner, trial, --journal, /tmp/uploads.sqlite]
    environment: {<<: *cluster-settings, CYTOTRIAGE_PORT: 9400}
    volumes:
      - /tmp
      - {type: bind, source: "${SCANS:-./scans}", target: /scans, read_only: true, bind: {create_host_path: false}}

configs:
  gateway:
    content: |
      {
        admin off
        servers {
          protocols h1 h2c
        }
      }
      :8080 {
        bind 0.0.0.0
        reverse_proxy /cytotriage.v1.MethylationService/* h2c://methylation:8081
        reverse_proxy h2c://api:8000
      }

volumes:
  data:
