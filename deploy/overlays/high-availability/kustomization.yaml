apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: webapp-operator-system
resources:
  - ../default
components:
  - ../../components/high-availability
  - ../../components/network-policy
