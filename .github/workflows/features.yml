# Not yet run: it needs an image registry and the vendors' download sites, which the project's own CI cannot reach.
name: Features
on:
  workflow_dispatch:
  pull_request:
    paths: [features/**, scripts/oracle, .github/workflows/features.yml]
permissions:
  contents: read
jobs:
  oracle:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        base:
          - python:3.12-bookworm
          - rocm/dev-ubuntu-22.04:6.3
          - nvidia/cuda:12.4.1-base-ubuntu22.04
    env:
      BASE: ${{ matrix.base }}
      COFFERDAM: target/debug/cofferdam
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: npm install --global "$(grep -o '@devcontainers/cli@[0-9.]*' scripts/lib/setup.sh)"
      - run: rustup update stable && cargo build --locked --package cofferdam
      - run: scripts/oracle defaults "$BASE"
