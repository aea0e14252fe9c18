{{- include "@NAME@.prepare" . }}
{{- if .Values.rbac.create }}
  {{- $rules := (.Files.Get "files/operator.yaml" | replace "{suffix}" (include "@NAME@.suffix" .) | fromYaml).rules }}
  {{- range $resource, $roles := $rules.switchable }}
    {{- if not (has $resource ($.Values.noWatch | default list)) }}
      {{- range $role, $more := $roles }}{{ $_ := set $rules $role (concat (get $rules $role) $more) }}{{ end }}
    {{- end }}
  {{- end }}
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
  {{- $kept := merge (dict "annotations" (include "@NAME@.kept" . | fromYaml)) $ours }}
  {{- if include "@NAME@.leavesConversions" . }}
    {{- include "@NAME@.role" (merge (dict "name" "removal" "rules" $rules.removal "clusterWide" true) $kept) }}
  {{- end }}
  {{- if include "@NAME@.releasesFinalizers" . }}
    {{- include "@NAME@.role" (merge (dict "name" "finalizers" "rules" $rules.finalizers "clusterWide" (not .Values.singleNamespace)) $kept) }}
  {{- end }}
  {{- include "@NAME@.objects" (list . "user-roles") }}
{{- end }}
