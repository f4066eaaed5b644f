# Runs a project from a Prefect work pool, on workers that have Gramline installed.
#
#   export GRAMLINE_PROJECT=/srv/gramline/gramline.toml   # as the workers see it
#   prefect work-pool create gramline --type process
#   prefect deploy --all
#   prefect worker start --pool gramline --limit 1
name: gramline
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /tmp

deployments:
  - name: nightly
    entrypoint: gramline.flows.pipeline.update
    parameters: &parameters
      project: "{{ $GRAMLINE_PROJECT }}"
      quiet: 10
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    work_pool:
      name: gramline

  - name: arrivals
    entrypoint: gramline.flows.pipeline.arrivals
    parameters: *parameters
    schedules:
      - cron: "*/15 * * * *"
        timezone: UTC
    work_pool:
      name: gramline
