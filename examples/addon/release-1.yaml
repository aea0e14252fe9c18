# What the first release had as well. The tests upgrade from it.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: greeter-agent
spec:
  selector:
    matchLabels: {app: greeter-agent}
  template:
    metadata:
      labels: {app: greeter-agent}
    spec:
      containers:
        - name: agent
          image: example.com/greeter-agent:1
