apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  COLOUR: blue
---
apiVersion: v1
kind: Secret
metadata:
  name: login
stringData:
  PASSWORD: first
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {example.com/reload: "true"}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: example.com/web:1
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: login}
