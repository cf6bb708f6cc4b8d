# Added to compose.yaml, this runs one worker on this machine's first GPU.
services:
  worker:
    build:
      target: cuda
    deploy:
      replicas: 1
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }
