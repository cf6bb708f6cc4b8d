# A Dask scheduler, its workers and a job. See docs/docker.md.
# Whoever reaches a scheduler can run code on its workers, so no port is published.
name: gpushap

x-image: &image
  build:
    context: ..
    dockerfile: docker/Dockerfile
    target: cpu
  init: true

services:
  scheduler:
    <<: *image
    entrypoint: [dask, scheduler]
    command: [--host, scheduler, --port, "8786", --no-dashboard, --dashboard-address, "scheduler:0"]

  worker:
    <<: *image
    entrypoint: [dask, worker]
    command: ["tcp://scheduler:8786", --nthreads, "1", --no-dashboard]
    depends_on: [scheduler]
    restart: on-failure
    deploy:
      replicas: ${WORKERS:-2}

  # Only the job reads and writes files, so only it needs the folder.
  job:
    <<: *image
    profiles: [job]
    user: ${JOB_USER:-1000}
    depends_on: [scheduler, worker]
    volumes: ["${DATA:-..}:/data"]
    command: [explain, model.json, data.parquet, -o, result, --scheduler, "tcp://scheduler:8786"]
