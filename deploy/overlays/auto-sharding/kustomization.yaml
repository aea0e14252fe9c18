# Every replica reconciles a share of the objects. Set the count to what you need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../default
components:
  - ../../components/auto-sharding
replicas:
  - {name: "webapp-operator", count: 3}
