apiVersion: example.com/v1
kind: Greeter
metadata:
  name: greeter
spec:
  replicas: 1
