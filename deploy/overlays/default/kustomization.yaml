# A cluster-wide install. Overlays are yours: `cargo xtask manifests` never rewrites them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: webapp-operator-system
resources:
  - ../../base
images:
  - name: webapp-operator
    newTag: dev
