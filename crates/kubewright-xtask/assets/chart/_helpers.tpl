{{- /*
Every template starts with this. `helm upgrade --reuse-values` from the first release of this chart brings none of the
values that have been added since.
*/ -}}
{{- define "@NAME@.prepare" }}
  {{- if not (hasKey .Values "rbac") }}
    {{- $defaults := .Files.Get "files/defaults.yaml" | fromYaml }}
    {{- $_ := set .Values "resources" (mergeOverwrite $defaults.resources (.Values.resources | default dict)) }}
    {{- range $name, $value := $defaults }}
      {{- if not (hasKey $.Values $name) }}{{ $_ := set $.Values $name $value }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* These select the pods, and cannot change. */}}
{{- define "@NAME@.selectorLabels" -}}
app.kubernetes.io/name: "@NAME@"
app.kubernetes.io/component: operator
{{- end }}

{{- define "@NAME@.releaseLabels" -}}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | trunc 63 | quote }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimAll "-._" | quote }}
{{- end }}

{{- define "@NAME@.labels" -}}
{{ include "@NAME@.selectorLabels" . }}
{{ include "@NAME@.releaseLabels" . }}
{{- end }}

{{- define "@NAME@.serviceAccountName" -}}
{{ .Values.serviceAccount.name | default (ternary "@NAME@" "default" .Values.serviceAccount.create) }}
{{- end }}

{{- define "@NAME@.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion | replace "+" "_" }}
{{- with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- /*
What the names of the objects without a namespace end in. It is empty, unless this is a single-namespace release beside
another. The first one has the CRDs.
*/}}
{{- define "@NAME@.suffix" }}
  {{- if .Values.singleNamespace }}
    {{- $first := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "@NAME@-metrics-reader" }}
    {{- $owner := dig "metadata" "annotations" "meta.helm.sh/release-namespace" .Release.Namespace $first }}
    {{- $earlier := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (printf "@NAME@-metrics-reader-%s" .Release.Namespace) }}
    {{- if or (not .Values.crds.install) (ne $owner .Release.Namespace) $earlier }}-{{ .Release.Namespace }}{{ end }}
  {{- end }}
{{- end }}

{{- /*
Prints the objects in a file under files/, given the context and the file's name. They are kept as data, so that nothing
from the operator's code is ever read as a template.
*/}}
{{- define "@NAME@.objects" }}
  {{- $root := index . 0 }}
  {{- $suffix := include "@NAME@.suffix" $root }}
  {{- $text := $root.Files.Get (printf "files/%s.yaml" (index . 1)) | replace "\r\n" "\n" }}
  {{- range $text | replace "{release-namespace}" $root.Release.Namespace | splitList "\n---\n" }}
    {{- $object := fromYaml . }}
    {{- if $object.kind }}
      {{- $labels := merge (include "@NAME@.releaseLabels" $root | fromYaml) ($object.metadata.labels | default dict) }}
      {{- $_ := set $object.metadata "labels" $labels }}
      {{- if not $object.metadata.namespace }}
        {{- $_ := set $object.metadata "name" (print $object.metadata.name $suffix) }}
        {{- with $object.roleRef }}{{ $_ := set . "name" (print .name $suffix) }}{{ end }}
        {{- with dig "spec" "policyName" "" $object }}{{ $_ := set $object.spec "policyName" (print . $suffix) }}{{ end }}
      {{- end }}
      {{- $annotations := $object.metadata.annotations | default dict }}
      {{- $isCrd := eq $object.kind "CustomResourceDefinition" }}
      {{- if and $root.Values.certManager (or $object.webhooks (eq (dig "spec" "conversion" "strategy" "" $object) "Webhook")) }}
        {{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/@NAME@-webhook" $root.Release.Namespace) }}
      {{- end }}
      {{- if $isCrd }}
        {{- if not $root.Values.crds.keep }}
          {{- $annotations = omit $annotations "argocd.argoproj.io/sync-options" "kustomize.toolkit.fluxcd.io/prune" }}
        {{- end }}
        {{- $given := get ($root.Values.crds.annotations | default dict) "argocd.argoproj.io/sync-options" }}
        {{- $annotations = merge (deepCopy ($root.Values.crds.annotations | default dict)) $annotations }}
        {{- if $root.Values.crds.keep }}
          {{- $_ := set $annotations "helm.sh/resource-policy" "keep" }}
          {{- with $given }}
            {{- $options := concat (splitList "," (nospace .)) (list "Prune=false" "Delete=false") | uniq }}
            {{- $_ := set $annotations "argocd.argoproj.io/sync-options" (join "," $options) }}
          {{- end }}
        {{- end }}
      {{- end }}
      {{- with $annotations }}{{ $_ := set $object.metadata "annotations" . }}{{ end }}
---
{{ toYaml $object }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* A role and its binding, given `root`, `name`, `account`, `rules`, whether it is `clusterWide`, and any `annotations`. */}}
{{- define "@NAME@.role" }}
  {{- if .rules }}
    {{- $kind := ternary "ClusterRole" "Role" .clusterWide }}
    {{- $name := print "@NAME@-" .name (ternary (include "@NAME@.suffix" .root) "" .clusterWide) }}
    {{- $metadata := dict "name" $name "labels" (include "@NAME@.labels" .root | fromYaml) }}
    {{- if not .clusterWide }}{{ $_ := set $metadata "namespace" .root.Release.Namespace }}{{ end }}
    {{- with .annotations }}{{ $_ := set $metadata "annotations" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ .account | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
  {{- end }}
{{- end }}
