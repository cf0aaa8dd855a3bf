# The same make targets as .ci/run. That script's cluster needs cgroup v1, which GitHub's runners lack, so
# this uses kind. It has been checked with actionlint, but has not been run.
name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11", cache: pip, cache-dependency-path: constraints.txt}
      - run: make lint

  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11", cache: pip, cache-dependency-path: constraints.txt}
      - uses: azure/setup-helm@v4
        with: {version: v4.2.0}
      - name: Install the programs that the tests start
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends busybox-static postgresql pgbouncer prometheus prometheus-alertmanager
      - name: Start kind, with a registry and a Prometheus
        run: .github/kind.sh >>"$GITHUB_ENV"
      - run: make test ARGS="-m 'not gitops_lab'" # Argo CD runs only beside the cluster of .ci/run
        env: {HANDRAIL_TEST_CHROMIUM: /usr/bin/google-chrome}

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag handrail .
      - run: docker run --rm --read-only --tmpfs /tmp handrail --version
