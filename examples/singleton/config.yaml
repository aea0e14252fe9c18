namespace: default
server: example/server:1.0
node: example/node:1.0
