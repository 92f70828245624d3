# docs/operations.md gives the three commands that start this.
name: fde

x-fde: &fde
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["data:/data"]
  environment:
    FDE_DATABASE_URL: postgresql://fde@postgres:5432/fde
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    FDE_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    FDE_STORAGE_URL: ${FDE_STORAGE_URL:-file:///data/files}
    # Each of these is passed on only if it is set.
    FDE_GPU_QUEUE:
    FDE_CONCURRENCY:
    FDE_JOB_THREADS:
    FDE_QUERY_PROCESSES:
    FDE_LEASE_SECONDS:
    FDE_CHECKPOINT_SECONDS:
    FDE_REPLICATE_SECONDS:
    FDE_MAX_UPLOAD_BYTES:
    FDE_MAX_JSON_BYTES:
    FDE_MAX_QUEUED_JOBS:
    FDE_TASK_SECONDS:
    FDE_CHECK_SECONDS:
    FDE_QUERY_SECONDS:
    FDE_MEMORY_BYTES:
    AWS_ENDPOINT_URL:
    AWS_REGION:
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_ALLOW_HTTP:
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *fde
  healthcheck:
    test: [CMD, fde, check]
    interval: 60s
    timeout: 30s
    start_period: 60s

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: fde
      POSTGRES_DB: fde
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that runs during the first set-up has only a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, fde]
      interval: 5s
      start_period: 60s

  redis:
    image: redis:7
    restart: unless-stopped
    # It keeps nothing on disk: whatever it loses is sent again from SQL.
    command: [redis-server, --port, "6379", --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 5s

  migrate:
    <<: *fde
    command: [fde, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *fde
    command: [fde, api, --host, 0.0.0.0, --port, "8000"]
    ports: ["${FDE_PUBLISH:-127.0.0.1:8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8000/readyz', trust_env=False).raise_for_status()"]
      interval: 10s
      timeout: 10s
      start_period: 60s

  worker:
    <<: *worker
    command: [fde, worker, --queue, quick, --queue, cpu]
    deploy:
      replicas: ${FDE_WORKERS:-2}

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: [fde, worker, --queue, gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

volumes:
  database:
  data:
