# CRDs that the API server accepts, and that are hard to write Rust types for.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: shapes.hard.example.com}
spec:
  group: hard.example.com
  scope: Namespaced
  names: {kind: Shape, plural: shapes, shortNames: [shp]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          description: "A description is only text.\n```\npanic!()\n```\n\n    panic!()\n`~~~``\npanic!()\n*/ \u202e <b> [link] kube::x"
          properties:
            operation: {type: object, properties: {revision: {type: string}}}
            Spec: {type: string}
            spec:
              type: object
              properties:
                spec: {type: object, properties: {image: {type: string}}}
                status: {type: object, properties: {wanted: {type: boolean}}}
                preserved:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties: {name: {type: string}, otherFields: {type: integer}}
                preservedItems:
                  type: array
                  x-kubernetes-preserve-unknown-fields: true
                  items: {type: object, properties: {name: {type: string}}}
                open: {type: object, additionalProperties: true, properties: {name: {type: string}}}
                anything: {x-kubernetes-preserve-unknown-fields: true, nullable: true}
                typeless: {x-kubernetes-preserve-unknown-fields: true, properties: {name: {type: string}}}
                embedded:
                  type: object
                  x-kubernetes-embedded-resource: true
                  properties: {metadata: {type: object}, data: {type: string}}
                maps:
                  type: object
                  additionalProperties:
                    type: object
                    additionalProperties:
                      type: array
                      items: {type: object, nullable: true, properties: {name: {type: string}}}
                nulls:
                  type: object
                  required: [always]
                  properties:
                    always: {type: string, nullable: true}
                    maybe: {type: object, nullable: true, properties: {name: {type: string}}}
                    values: {type: object, additionalProperties: {type: integer, nullable: true}}
                numbers:
                  type: object
                  required: [ratio]
                  properties:
                    ratio: {type: number}
                    narrow: {type: integer, format: int32}
                    port: {type: integer, minimum: 0, maximum: 65535}
                    either: {x-kubernetes-int-or-string: true}
                defaults:
                  type: object
                  required: [count, mode, share, list, text, inner]
                  properties:
                    count: {type: integer, default: 3}
                    mode: {type: string, enum: [Slow, Fast], default: Fast}
                    share: {type: number, default: 0.5}
                    list: {type: array, items: {type: string}, default: [a]}
                    text: {type: string, default: "\"); panic!(\"#\\"}
                    optional: {type: boolean, default: true}
                    inner: {type: object, default: {size: 1}, required: [size], properties: {size: {type: integer, default: 1}}}
                names:
                  type: object
                  properties:
                    type: {type: string}
                    Type: {type: string}
                    self: {type: string}
                    Self: {type: string}
                    gen: {type: string}
                    fooBar: {type: object, properties: {a: {type: string}}}
                    foo_bar: {type: object, properties: {b: {type: string}}}
                    foo-bar: {type: object, properties: {c: {type: string}}}
                    "3d": {type: string}
                    "": {type: object, properties: {d: {type: string}}}
                    "$": {type: string}
                    "名前": {type: string}
                    "a\"b\\c\n{d}": {type: string}
                operator: {type: string, enum: ["=", "!=", "=~", "", "?", "100", "1.0", "1.0", "self", "a", "A", "\"", "é"]}
                target: &reference
                  type: object
                  properties:
                    apiVersion: {type: string}
                    fieldPath: {type: string}
                    kind: {type: string}
                    name: {type: string}
                    namespace: {type: string}
                    resourceVersion: {type: string}
                    uid: {type: string}
                looseTarget: {<<: *reference, x-kubernetes-preserve-unknown-fields: true}
                first: &twin {type: object, properties: {level: {type: string, enum: [Low, High]}}}
                second: *twin
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      severity: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
---
# It has no spec, and the name of a type that all Rust code uses.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: options.hard.example.com}
spec:
  group: hard.example.com
  scope: Cluster
  names: {kind: Option, plural: options}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [value, weight]
          properties:
            value: {type: integer}
            weight: {type: number, default: 1}
            data: {type: object, additionalProperties: {type: string}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: results.hard.example.com}
spec:
  group: hard.example.com
  scope: Namespaced
  names: {kind: Result, plural: results}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
          properties:
            spec: {type: object, nullable: true, properties: {name: {type: string}}}
            status: {x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: odd-ones.hard.example.com}
spec:
  group: hard.example.com
  scope: Namespaced
  names: {kind: odd-one, plural: odd-ones}
  versions:
    - name: one
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, properties: {spec: {type: number}}}
