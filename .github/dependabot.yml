version: 2
updates:
  - package-ecosystem: cargo
    directory: /
    schedule: { interval: weekly }
    # A release that has been tampered with is usually withdrawn within days.
    cooldown: { default-days: 7 }
    groups: { compatible: { update-types: [minor, patch] } }
    # These are part of Kubewright's API, so they move when it does.
    ignore:
      - { dependency-name: k8s-openapi, update-types: ["version-update:semver-major", "version-update:semver-minor"] }
      - { dependency-name: kube, update-types: ["version-update:semver-major"] }
  - package-ecosystem: github-actions
    directory: /
    schedule: { interval: monthly }
    cooldown: { default-days: 7 }
