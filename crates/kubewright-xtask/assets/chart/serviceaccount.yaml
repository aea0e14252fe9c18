{{- include "@NAME@.prepare" . }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "@NAME@.serviceAccountName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "@NAME@.labels" . | fromYaml) (.Values.serviceAccount.labels | default dict) | toYaml | nindent 4 }}
  {{- $annotations := deepCopy (.Values.serviceAccount.annotations | default dict) }}
  {{- if or (include "@NAME@.leavesConversions" .) (include "@NAME@.releasesFinalizers" .) }}
    {{- $annotations = merge $annotations (include "@NAME@.kept" . | fromYaml) }}
  {{- end }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
