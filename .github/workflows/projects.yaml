# The tests of generated projects. This workflow is the framework's own, so a project does not get it.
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
jobs:
  projects:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          # One test generates a project from the first release.
          fetch-depth: 0
          persist-credentials: false
      - uses: Swatinem/rust-cache@v2
        with:
          cache-directories: ~/.cache/kubewright
      - run: "cargo test --workspace --all-features --test tooling -- --ignored projects::"
