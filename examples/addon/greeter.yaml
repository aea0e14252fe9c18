# An add-on as its makers might publish it. The order of the documents does not matter.
apiVersion: greeter.example.com/v1
kind: Greeting
metadata:
  name: default
  namespace: greeter-system
spec:
  text: Hello
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: greeter
webhooks:
  - name: greetings.greeter.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: greeter, namespace: greeter-system}
    namespaceSelector:
      matchLabels: {greeter.example.com/check: enabled}
    rules:
      - {apiGroups: [greeter.example.com], apiVersions: [v1], resources: [greetings], operations: [CREATE, UPDATE]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: greeter
  namespace: greeter-system
spec:
  selector:
    matchLabels: {app: greeter}
  template:
    metadata:
      labels: {app: greeter}
    spec:
      serviceAccountName: greeter
      containers:
        - name: greeter
          image: example.com/greeter:2
---
apiVersion: v1
kind: Service
metadata:
  name: greeter
  namespace: greeter-system
spec:
  selector: {app: greeter}
  ports:
    - {port: 443, targetPort: 8443}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: greeter
  namespace: greeter-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: greeter}
subjects:
  - {kind: ServiceAccount, name: greeter, namespace: greeter-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: greeter
  namespace: greeter-system
rules:
  - {apiGroups: [greeter.example.com], resources: [greetings], verbs: [get, list, watch, update]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: greeter
  namespace: greeter-system
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: greetings.greeter.example.com
spec:
  group: greeter.example.com
  names: {kind: Greeting, plural: greetings}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                text: {type: string}
