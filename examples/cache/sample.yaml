apiVersion: example.com/v1
kind: Cache
metadata:
  name: shop
spec:
  image: valkey/valkey:9.1
  replicas: 3
  memory: 256Mi
  storage: 1Gi
