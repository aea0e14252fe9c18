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
env:
  # A newer Rust has more lints, and warnings fail the tests.
  RUSTUP_TOOLCHAIN: "1.95"
jobs:
  compatibility:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 2
          persist-credentials: false
      - name: Install the pinned Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@6323deb102c322ba6fcbdcafc7e3dddab59af2b6 # v2.9.2
        with:
          cache-directories: ~/.cache/kubewright
      # The first parent of a pull request's merge commit is its base branch.
      - run: cargo xtask crd diff HEAD^1 crds
      # Restarts and pruning are often meant, so they are only listed in the summary.
      - run: cargo xtask compare HEAD^1 --allow restarts,pruning | tee -a "$GITHUB_STEP_SUMMARY"
        shell: bash
  xtask:
    name: ${{ matrix.command }} on ${{ matrix.machine }}
    runs-on: ${{ matrix.machine }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        command: [test, e2e]
        machine: [ubuntu-latest, ubuntu-24.04-arm, macos-latest]
        # These machines have no Docker.
        exclude:
          - {command: e2e, machine: macos-latest}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install the pinned Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@6323deb102c322ba6fcbdcafc7e3dddab59af2b6 # v2.9.2
        with:
          key: ${{ matrix.command }}
          cache-directories: ~/.cache/kubewright
      - run: cargo xtask ${{ matrix.command }}
      - if: failure() && matrix.command == 'e2e'
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: e2e-failure-${{ matrix.machine }}
          path: target/e2e/*/failure
