name: Test
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true
jobs:
  compatibility:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: Swatinem/rust-cache@v2
      # The first parent of a pull request's merge commit is its base branch.
      - run: cargo xtask crd diff HEAD^1 crds
  xtask:
    name: ${{ matrix.command }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        command: [test, e2e]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.command }}
          cache-directories: ~/.cache/kubewright
      - run: cargo xtask ${{ matrix.command }}
      - if: failure() && matrix.command == 'e2e'
        uses: actions/upload-artifact@v4
        with:
          name: e2e-failure
          path: target/e2e/*/failure
