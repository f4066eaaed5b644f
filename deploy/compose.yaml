# One machine:  GRAMLINE_PROJECT_FOLDER=/srv/gramline docker compose -f deploy/compose.yaml up
# With Dask:    add --profile cluster, and set cluster = "tcp://scheduler:8786" in gramline.toml.
# Prefect's UI is at http://127.0.0.1:4200. Neither Prefect nor Dask asks for a password, so only
# the UI is published, and only on loopback.
x-gramline: &gramline
  image: gramline
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  init: true
  environment:
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_UI_API_URL: http://127.0.0.1:4200/api
    # Passed on from your shell, for a store or corpora on S3.
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_REGION:
    AWS_ENDPOINT_URL:

services:
  prefect:
    <<: *gramline
    command: prefect server start --host 0.0.0.0
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/home/gramline"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 30

  serve:
    <<: *gramline
    depends_on:
      prefect: { condition: service_healthy }
    volumes:
      - ${GRAMLINE_PROJECT_FOLDER:?the folder with gramline.toml}:/project
      - cache:/home/gramline

  scheduler:
    <<: *gramline
    profiles: [cluster]
    command: dask scheduler --no-dashboard

  worker:
    <<: *gramline
    profiles: [cluster]
    command: dask worker tcp://scheduler:8786 --nthreads 1 --no-dashboard
    deploy: { replicas: 2 }
    # A store on S3 needs no shared folder.
    volumes: ["${GRAMLINE_PROJECT_FOLDER}:/project"]

volumes:
  prefect:
  cache:
