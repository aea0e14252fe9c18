{{- include "@NAME@.prepare" . }}
{{- include "@NAME@.objects" (list . "services") }}
{{- include "@NAME@.objects" (list . "reference-policies") }}
{{- include "@NAME@.objects" (list . (ternary "webhooks-single-namespace" "webhooks" .Values.singleNamespace)) }}
{{- if and .Values.crds.install (not (include "@NAME@.suffix" .)) }}{{ include "@NAME@.objects" (list . "crds") }}{{ end }}
{{- if .Values.highAvailability }}{{ include "@NAME@.objects" (list . "high-availability") }}{{ end }}
{{- if .Values.networkPolicy }}{{ include "@NAME@.objects" (list . "network-policy") }}{{ end }}
{{- if .Values.monitoring }}{{ include "@NAME@.objects" (list . "monitoring") }}{{ end }}
{{- if .Values.certManager }}{{ include "@NAME@.objects" (list . "cert-manager") }}{{ end }}
{{- range .Values.extraObjects }}
---
{{ if kindIs "string" . }}{{ tpl . $ }}{{ else }}{{ toYaml . }}{{ end }}
{{- end }}
