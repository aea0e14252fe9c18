# What the chart and the OLM bundle cannot take from the code. This file is yours.
chart:
  description: Runs a WebApp as a Deployment and a Service.
  keywords: [example]
bundle:
  image: registry.example.com/team/webapp-operator-bundle
  displayName: WebApp Operator
  description: Runs each WebApp as a Deployment and a Service. It is Kubewright's reference operator.
  provider: Kubewright
  icon: deploy/icon.svg
  maintainers:
    - {name: Kubewright, email: kubewright@example.com}
  links:
    - {name: Manual, url: "https://example.com/kubewright"}
  keywords: [example]
  categories: [Application Runtime]
