{{- include "@NAME@.prepare" . }}
{{- if .Values.rbac.create }}
  {{- $rules := (.Files.Get "files/operator.yaml" | replace "{suffix}" (include "@NAME@.suffix" .) | fromYaml).rules }}
  {{- $ours := dict "root" . "account" (include "@NAME@.serviceAccountName" .) }}
  {{- include "@NAME@.role" (merge (dict "name" "watched" "rules" $rules.watched "clusterWide" (not .Values.singleNamespace)) $ours) }}
  {{- include "@NAME@.role" (merge (dict "name" "cluster" "rules" $rules.cluster "clusterWide" true) $ours) }}
  {{- include "@NAME@.role" (merge (dict "name" "own" "rules" $rules.own "clusterWide" false) $ours) }}
  {{- if .Values.namespaceSelector }}
    {{- include "@NAME@.role" (merge (dict "name" "namespaces" "rules" $rules.namespaces "clusterWide" true) $ours) }}
  {{- end }}
  {{- if not .Values.certManager }}
    {{- $callers := list }}
    {{- range $rules.certificateCallers }}
      {{- if not (and (include "@NAME@.suffix" $) (has "customresourcedefinitions" .resources)) }}{{ $callers = append $callers . }}{{ end }}
    {{- end }}
    {{- include "@NAME@.role" (merge (dict "name" "certificates" "rules" $callers "clusterWide" true) $ours) }}
    {{- include "@NAME@.role" (merge (dict "name" "certificates" "rules" $rules.certificateSecret "clusterWide" false) $ours) }}
  {{- end }}
  {{- include "@NAME@.objects" (list . "user-roles") }}
{{- end }}
