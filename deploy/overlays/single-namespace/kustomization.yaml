# The operator runs in this namespace, and sees no other.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: webapps
resources:
  - ../default
components:
  - ../../components/single-namespace
