# yaml-language-server: $schema=../schemas/demo.example.com/webapp_v1.json
apiVersion: demo.example.com/v1
kind: WebApp
metadata:
  name: hello
spec:
  image: nginx:1.29
  replicas: 2
  port: 80
  config:
    GREETING: hello
