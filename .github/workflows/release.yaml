# Set the repository variable IMAGE to the image's name without a tag. The login is the
# workflow's own token, unless you set the secrets REGISTRY_USER and REGISTRY_PASSWORD.
# To push the chart too, set CHARTS to a place in that registry, as oci://HOST/PATH.
name: Release
on:
  push:
    tags: ["v*"]
permissions: {}
env:
  # A newer Rust has more lints, and warnings fail the tests.
  RUSTUP_TOOLCHAIN: "1.95"
jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    environment: release # GitHub makes it at the first run. Its settings can limit who releases.
    permissions:
      contents: write
      packages: write
      # cosign signs with the workflow's own identity.
      id-token: write
    env:
      IMAGE: ${{ vars.IMAGE }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install the pinned Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: sigstore/cosign-installer@6f9f17788090df1f26f669e9d70d6ae9567deba6 # v4.1.2
      - name: Log in to the registry
        env:
          LOGIN: ${{ secrets.REGISTRY_USER || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          : "${IMAGE:?set the repository variable IMAGE}"
          # As for Docker, the first part of a name is a registry only if it has a dot or a port.
          host=${IMAGE%%/*} registry=()
          if [[ $IMAGE == */* && $host == *[.:]* ]]; then registry=("$host"); fi
          docker login "${registry[@]}" --username "$LOGIN" --password-stdin <<<"$PASSWORD"
      - name: Push and sign the images, and pin install.yaml to their digest
        run: |
          pinned=$(cargo xtask image --platform linux/amd64,linux/arm64 --tag "$IMAGE:$GITHUB_REF_NAME" --push)
          cosign sign --yes --recursive "$pinned"
          cargo xtask render --image "$pinned" >install.yaml
          echo "DIGEST=${pinned#*@}" >>"$GITHUB_ENV"
      - name: Package the chart, with that image as its default
        run: |
          yq --inplace '.image.repository = strenv(IMAGE) | .image.digest = strenv(DIGEST)' deploy/chart/values.yaml
          helm package deploy/chart --version "${GITHUB_REF_NAME#v}" --app-version "$GITHUB_REF_NAME" --destination charts
      - name: Push the chart
        if: vars.CHARTS != ''
        env:
          CHARTS: ${{ vars.CHARTS }}
        run: helm push charts/*.tgz "$CHARTS" --registry-config ~/.docker/config.json
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" install.yaml charts/*.tgz --generate-notes
