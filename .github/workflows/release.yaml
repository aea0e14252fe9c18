# Set the repository variable IMAGE to the image's name without a tag. The login is the
# workflow's own token, unless you set the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: Release
on:
  push:
    tags: ["v*"]
permissions: {}
jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ vars.IMAGE }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Log in to the registry
        env:
          LOGIN: ${{ secrets.REGISTRY_USER || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          : "${IMAGE:?set the repository variable IMAGE}"
          docker login "${IMAGE%%/*}" --username "$LOGIN" --password-stdin <<<"$PASSWORD"
      - name: Push the image, and pin install.yaml to its digest
        run: |
          pinned=$(cargo xtask image --tag "$IMAGE:$GITHUB_REF_NAME" --push)
          cargo xtask render --image "$pinned" >install.yaml
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" install.yaml --generate-notes
