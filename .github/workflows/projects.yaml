# The tests of generated projects, and of each version of Kubernetes. This workflow is the framework's own, so a project does not get it.
name: Projects
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
concurrency:
  group: projects-${{ github.ref }}
  cancel-in-progress: true
env:
  # A newer Rust has more lints, and warnings fail the tests.
  RUSTUP_TOOLCHAIN: "1.95"
jobs:
  projects:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          # One test generates a project from the first release.
          fetch-depth: 0
          persist-credentials: false
      - name: Install the pinned Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@6323deb102c322ba6fcbdcafc7e3dddab59af2b6 # v2.9.2
        with:
          cache-directories: ~/.cache/kubewright
      - run: "cargo test --workspace --all-features --test tooling -- --ignored projects::"
  kubernetes:
    name: Kubernetes 1.${{ matrix.minor }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        minor: [31, 32, 33, 34, 35, 36, 37]
    env:
      MINOR: ${{ matrix.minor }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install the pinned Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@6323deb102c322ba6fcbdcafc7e3dddab59af2b6 # v2.9.2
        with:
          key: ${{ matrix.minor }}
      - name: Compile the framework with this version's types
        if: matrix.minor >= 33
        run: cargo check --package kubewright-xtask --package kubewright-test --all-features --features "k8s-openapi/v1_$MINOR"
      - name: Run the conformance tests on this version's servers
        run: |
          export KUBEBUILDER_ASSETS=$RUNNER_TEMP
          release=https://dl.k8s.io/release/$(curl -fsSL "https://dl.k8s.io/release/stable-1.$MINOR.txt")/bin/linux/amd64
          for program in kube-apiserver kube-controller-manager kubectl; do
            curl -fsSL "$release/$program" --output "$RUNNER_TEMP/$program"
            echo "$(curl -fsSL "$release/$program.sha256")  $RUNNER_TEMP/$program" | sha256sum --check
            chmod +x "$RUNNER_TEMP/$program"
          done
          cargo test --workspace --all-features --test conformance -- --skip lint::
