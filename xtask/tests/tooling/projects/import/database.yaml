# As controller-gen writes it. This comment is shipped too.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.19.0
  name: databases.db.example.com
spec:
  group: db.example.com
  names:
    kind: Database
    listKind: DatabaseList
    plural: databases
    shortNames:
    - db
    singular: database
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.leftOver
      name: Empty
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Database is one {{ server }}.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              connections:
                default: 100
                format: int32
                type: integer
              engine:
                enum:
                - postgres
                - mysql
                type: string
                x-kubernetes-validations:
                - rule: self == oldSelf
            required:
            - connections
            - engine
            type: object
          status:
            properties:
              phase:
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
