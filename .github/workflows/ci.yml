name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    # The formatters' output depends on their versions, and the packages are Debian's.
    container: debian:12
    timeout-minutes: 90
    steps:
      - name: Install what the checkout and micromamba need
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends git ca-certificates bzip2 curl
          git config --global --add safe.directory '*'
      - uses: actions/checkout@v4
        with:
          # The upgrade tests build the earlier releases from history.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run
