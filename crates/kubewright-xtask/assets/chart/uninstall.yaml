{{- /*
The operator ends a kept CRD's calls to its conversion webhook as it stops. This Job does that for one which was not running, and
releases finalizers if that is asked for. Its account and rights are kept objects and no hooks: before 3.4, Argo CD never
finishes deleting an Application that has a hook without a namespace.
*/ -}}
{{- include "@NAME@.prepare" . }}
{{- $converts := include "@NAME@.leavesConversions" . }}
{{- $releases := include "@NAME@.releasesFinalizers" . }}
{{- if and .Values.uninstall.hook .Values.rbac.create (or $converts $releases) }}
apiVersion: batch/v1
kind: Job
metadata:
  name: "@NAME@-uninstall"
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  activeDeadlineSeconds: 240
  template:
    spec:
      serviceAccountName: {{ include "@NAME@.serviceAccountName" . | quote }}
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
