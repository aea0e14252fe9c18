apiVersion: example.com/v1
kind: Agent
metadata:
  name: agent
spec:
  kubeconfigSecret: member
  greeting: Hello
