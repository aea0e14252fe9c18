{{- /* Merges a patch into an object. The lists named here merge by `name`, as they do in kustomize. */ -}}
{{- define "kubewright.merge" }}
  {{- $target := index . 0 }}
  {{- range $key, $value := index . 1 }}
    {{- $old := get $target $key }}
    {{- if and (kindIs "map" $old) (kindIs "map" $value) }}
      {{- include "kubewright.merge" (list $old $value) }}
    {{- else if and (kindIs "slice" $old) (has $key (list "containers" "env" "volumeMounts" "volumes" "webhooks")) }}
      {{- range $item := $value }}
        {{- $found := false }}
        {{- range $existing := $old }}
          {{- if eq $existing.name $item.name }}
            {{- $found = true }}
            {{- include "kubewright.merge" (list $existing $item) }}
          {{- end }}
        {{- end }}
        {{- if not $found }}{{ $old = append $old $item }}{{ end }}
      {{- end }}
      {{- $_ := set $target $key $old }}
    {{- else if $value }}
      {{- $_ := set $target $key $value }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $objects := list }}
{{- $patches := list }}
{{- range $path, $_ := .Files.Glob "files/*.yaml" }}
  {{- $part := $.Files.Get $path | replace "{release-namespace}" $.Release.Namespace | fromYaml }}
  {{- if or (not $part.switch) (get $.Values $part.switch) }}
    {{- $objects = concat $objects $part.objects }}
    {{- $patches = concat $patches (default (list) $part.patches) }}
  {{- end }}
{{- end }}

{{- $image := printf "%s:%s" .Values.image.repository .Values.image.tag }}
{{- $container := dict "name" "operator" "image" $image "imagePullPolicy" .Values.image.pullPolicy }}
{{- $container = merge $container (pick .Values "env" "resources") }}
{{- $pod := merge (dict "containers" (list $container)) (pick .Values "imagePullSecrets" "nodeSelector" "tolerations") }}
{{- $spec := dict "replicas" .Values.replicas "template" (dict "spec" $pod) }}

{{- range $object := $objects }}
  {{- range $patch := $patches }}
    {{- if and (eq $patch.kind $object.kind) (eq $patch.metadata.name $object.metadata.name) }}
      {{- include "kubewright.merge" (list $object $patch) }}
    {{- end }}
  {{- end }}
  {{- if eq $object.kind "Deployment" }}
    {{- include "kubewright.merge" (list $object.spec $spec) }}
    {{- range $name := $.Values.shards }}
      {{- $shard := deepCopy $object }}
      {{- $_ := set $shard.metadata "name" (printf "%s-%s" $object.metadata.name $name) }}
      {{- $_ := unset $shard.spec.selector "matchExpressions" }}
      {{- range $labels := list $shard.metadata.labels $shard.spec.selector.matchLabels $shard.spec.template.metadata.labels }}
        {{- $_ := set $labels ($.Files.Get "files/shards.yaml" | fromYaml).label $name }}
      {{- end }}
---
{{ toYaml $shard }}
    {{- end }}
  {{- end }}
  {{- if not (hasKey $object "$patch") }}
---
{{ toYaml $object }}
  {{- end }}
{{- end }}
