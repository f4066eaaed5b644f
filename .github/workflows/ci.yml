name: CI

on:
  push:
    branches: [main]
  pull_request:
  # What depends on others' releases, or takes long, runs once a week.
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The demo is installed from a clone of this one.
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: .ci/run

  other-machines:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        check:
          - .ci/versions python3.11 lowest
          - .ci/versions python3.14
          - .ci/beside
          - sudo apt-get update && sudo apt-get install --yes qemu-user-static && .ci/arm64
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: | # The last is the default.
            3.14
            3.11
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: ${{ matrix.check }}
