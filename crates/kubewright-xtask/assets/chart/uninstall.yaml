{{- /*
After `helm uninstall`, a CRD that is kept would go on calling its conversion webhook, and no namespace could then be
deleted. This Job has it serve only its storage version. It also releases finalizers, if that is asked for.
*/ -}}
{{- include "@NAME@.prepare" . }}
{{- $operator := .Files.Get "files/operator.yaml" | fromYaml }}
{{- $converts := and $operator.convertsVersions .Values.crds.install .Values.crds.keep (not (include "@NAME@.suffix" .)) }}
{{- $releases := and .Values.uninstall.releaseFinalizers $operator.rules.finalizers }}
{{- if and .Values.uninstall.hook .Values.rbac.create (or $converts $releases) }}
  {{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
  {{- $role := dict "root" . "account" "@NAME@-uninstall" "annotations" $hook }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "@NAME@-uninstall"
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
  {{- include "@NAME@.role" (merge (dict "name" "uninstall" "rules" $operator.rules.uninstall "clusterWide" true) $role) }}
  {{- if $releases }}
    {{- include "@NAME@.role" (merge (dict "name" "finalizers" "rules" $operator.rules.finalizers "clusterWide" (not .Values.singleNamespace)) $role) }}
  {{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: "@NAME@-uninstall"
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-weight: "1"
spec:
  activeDeadlineSeconds: 240
  template:
    spec:
      serviceAccountName: "@NAME@-uninstall"
      restartPolicy: OnFailure
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
        {{- with get $.Values $field }}
          {{- dict $field . | toYaml | nindent 6 }}
        {{- end }}
      {{- end }}
      containers:
        - name: uninstall
          image: {{ include "@NAME@.image" . | quote }}
          {{- with .Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          args:
            - chart-hook
            {{- if not $converts }}
            - --keep-conversion
            {{- end }}
            {{- if $releases }}
            - --release-finalizers
            {{- end }}
            {{- if .Values.singleNamespace }}
            - --own-namespace-only
            {{- end }}
          {{- range $field := list "resources" "securityContext" }}
            {{- with get $.Values $field }}
              {{- dict $field . | toYaml | nindent 10 }}
            {{- end }}
          {{- end }}
{{- end }}
