# Publishes the framework's crates and its manual. This workflow is the framework's own, so a project does not get it.
# It needs the environment `crates`, with the secret CARGO_REGISTRY_TOKEN, and GitHub Pages set to be built by Actions.
name: Publish
on:
  push:
    tags: ["v*"]
permissions: {}
env:
  RUSTUP_TOOLCHAIN: "1.95"
jobs:
  crates:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    environment: crates
    permissions:
      contents: read
    env:
      # Each package is built alone, and chooses no version of Kubernetes.
      K8S_OPENAPI_ENABLED_VERSION: "1.37"
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install the pinned Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Check that the tag is the crates' version
        run: test "v$(cargo pkgid kubewright | sed 's/.*[#@]//')" = "$GITHUB_REF_NAME"
      # The build scripts of dependencies run here, where there is no token.
      - run: cargo package --locked --package 'kubewright*'
      # A crate's first version needs a token, as trusted publishing is set up on a crate that exists.
      - run: cargo publish --locked --no-verify --package 'kubewright*' # zizmor: ignore[use-trusted-publishing]
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
  manual:
    needs: crates
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment: github-pages
    permissions:
      contents: read
      id-token: write
      pages: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install the pinned Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo xtask site
      - uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          path: target/manual
      - uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
