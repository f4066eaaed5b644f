# One machine:  GRAMLINE_PROJECT_FOLDER=/srv/gramline docker compose -f deploy/compose.yaml up
# With Dask:    add --profile cluster, and set cluster = "tcp://scheduler:8786" in gramline.toml.
# Prefect's UI is at http://127.0.0.1:4200. Neither Prefect nor Dask asks for a password, so only
# the UI is published, and only on loopback.

x-environment: &environment
  PREFECT_API_URL: http://prefect:4200/api
  # Docker may give containers a proxy, which could not reach the other containers.
  NO_PROXY: &direct prefect,127.0.0.1,localhost,${NO_PROXY:-${no_proxy:-}}
  no_proxy: *direct

x-container: &container
  image: gramline
  pull_policy: never # `prefect` builds it. An image of that name in a registry is not ours.
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: *environment

# What works on the project's rows gets its folder and its secrets.
x-project: &project
  <<: *container
  user: ${GRAMLINE_USER:-1000:1000}
  depends_on:
    prefect: { condition: service_healthy }
  env_file:
    - { path: "${GRAMLINE_PROJECT_FOLDER:?the folder with gramline.toml}/secrets.env", required: false, format: raw }
    - shell.env
  volumes:
    - { type: bind, source: "${GRAMLINE_PROJECT_FOLDER:?}", target: /project }
    - cache:/home/gramline
    - /tmp # On disk, since work that outgrows `memory` goes there.

services:
  prefect:
    <<: *container
    build: { context: .., dockerfile: deploy/Dockerfile }
    pull_policy: build
    command: prefect server start --host 0.0.0.0
    environment:
      <<: *environment
      PREFECT_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_UI_STATIC_DIRECTORY: /home/gramline/ui # The default is inside site-packages.
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/home/gramline", /tmp]
    healthcheck: { interval: 5s, retries: 30 }

  serve:
    <<: *project
    command: gramline serve

  scheduler:
    <<: *container
    profiles: [cluster]
    command: dask scheduler --no-dashboard
    depends_on: [prefect]
    volumes: [/tmp]
    healthcheck: { disable: true }

  worker:
    <<: *project
    profiles: [cluster]
    # Tasks keep to `memory`. Dask counts mapped files too, and would pause or kill a sound worker.
    command: dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 0 --no-dashboard
    deploy: { replicas: 2 }
    healthcheck: { disable: true }

volumes:
  prefect:
  cache:
