name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    # The guests' kernels are Debian 12's, and the tests load BPF programs into the host's.
    container:
      image: rust:1.95-bookworm
      options: --privileged --pid=host
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cache/brr
          key: brr-${{ hashFiles('Cargo.lock') }}
      - run: git config --global --add safe.directory "$PWD"
      - run: bash .ci/run
