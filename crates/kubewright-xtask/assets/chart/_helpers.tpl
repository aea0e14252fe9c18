{{- /*
Every template starts with this. `helm upgrade --reuse-values` from an earlier release of this chart brings that one's
defaults, and none of the values that have been added since. There `replicas: 0` stood for the default.
*/ -}}
{{- define "@NAME@.prepare" }}
  {{- if not (hasKey .Values "hostNetwork") }}
    {{- $defaults := .Files.Get "files/defaults.yaml" | fromYaml }}
    {{- if not (hasKey .Values "rbac") }}
      {{- $_ := set .Values "resources" (mergeOverwrite $defaults.resources (.Values.resources | default dict)) }}
    {{- end }}
    {{- if not .Values.replicas }}{{ $_ := set .Values "replicas" nil }}{{ end }}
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
app.kubernetes.io/version: {{ regexReplaceAll "[^A-Za-z0-9._-]" (splitList "@" .Chart.AppVersion | first) "_" | trunc 63 | trimAll "-._" | quote }}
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
{{ $tag := .Values.image.tag | default .Chart.AppVersion | replace "+" "_" | splitList "@" -}}
{{ .Values.image.repository }}:{{ first $tag }}
{{- with .Values.image.digest | default (rest $tag | first) }}@{{ . }}{{ end }}
{{- end }}

{{- /* These are not empty if the CRDs outlast this release and call its conversion webhook, and if its hook releases finalizers. */}}
{{- define "@NAME@.leavesConversions" }}
  {{- $rules := (.Files.Get "files/operator.yaml" | fromYaml).rules }}
  {{- if and $rules.removal .Values.crds.install .Values.crds.keep (not (include "@NAME@.suffix" .)) }}true{{ end }}
{{- end }}

{{- define "@NAME@.releasesFinalizers" }}
  {{- $rules := (.Files.Get "files/operator.yaml" | fromYaml).rules }}
  {{- if and $rules.finalizers .Values.uninstall.hook .Values.uninstall.releaseFinalizers }}true{{ end }}
{{- end }}

{{- /* The annotations of what outlasts the release. */}}
{{- define "@NAME@.kept" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
kustomize.toolkit.fluxcd.io/prune: disabled
{{- end }}

{{- /* The labels for a ServiceMonitor or a PrometheusRule, given the context and the field by which a Prometheus selects those. */}}
{{- define "@NAME@.monitoringLabels" }}
  {{- $root := index . 0 }}
  {{- $labels := deepCopy ($root.Values.monitoringLabels | default dict) }}
  {{- if and (not $labels) ($root.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/Prometheus") }}
    {{- range $prometheus := (lookup "monitoring.coreos.com/v1" "Prometheus" "" "").items }}
      {{- $labels = merge $labels (dig "spec" (index $ 1) "matchLabels" dict $prometheus) }}
    {{- end }}
  {{- end }}
  {{- toYaml $labels }}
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
      {{- with get (dict "ServiceMonitor" "serviceMonitorSelector" "PrometheusRule" "ruleSelector") $object.kind }}
        {{- $labels = mergeOverwrite $labels (include "@NAME@.monitoringLabels" (list $root .) | fromYaml) }}
      {{- end }}
      {{- $_ := set $object.metadata "labels" $labels }}
      {{- if eq $object.kind "PrometheusRule" }}
        {{- $group := first $object.spec.groups }}
        {{- range $shard := $root.Values.shards }}
          {{- $rule := mergeOverwrite (deepCopy (first $group.rules)) (dict "labels" (dict "shard" $shard)) }}
          {{- $_ := set $group "rules" (append $group.rules $rule) }}
        {{- end }}
      {{- end }}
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
