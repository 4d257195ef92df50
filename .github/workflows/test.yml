name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  make:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # As the archives are built, so that the test that installs one finds its dependencies compiled.
    env:
      GOFLAGS: -trimpath
      CGO_ENABLED: ${{ matrix.target == 'race' && '1' || '0' }}
    strategy:
      fail-fast: false
      matrix:
        target: [test, race, e2e, lint]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          check-latest: true
          cache-dependency-path: "**/go.sum"
      - if: matrix.target == 'e2e' || matrix.target == 'lint'
        uses: actions/setup-node@v5
        with:
          node-version: 22
      - if: matrix.target == 'e2e' || matrix.target == 'lint'
        uses: mamba-org/setup-micromamba@v2
      - name: Let the tests make a network namespace
        if: matrix.target == 'e2e'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make ${{ matrix.target }}
