apiVersion: v1
kind: Secret
metadata:
  name: token
  labels:
    example.com/replicable: ""
stringData:
  token: first
---
apiVersion: example.com/v1
kind: Replication
metadata:
  name: token
spec:
  secret: token
  namespaceSelector:
    matchLabels:
      team: "yes"
