{{- include "@NAME@.prepare" . }}
{{- $operator := .Files.Get "files/operator.yaml" | fromYaml }}
{{- $values := .Values }}

{{- /* Settings are variables, so that one in `env` can take the place of one of ours. */}}
{{- $ours := dict "LEADER_ELECT" "true" "METRICS_SECURE" "true" }}
{{- $_ := set $ours "HEALTH_PROBE_BIND_ADDRESS" (printf ":%d" (int $values.ports.health)) }}
{{- $_ := set $ours "METRICS_BIND_ADDRESS" (printf ":%d" (int $values.ports.metrics)) }}
{{- if $operator.servesWebhooks }}
  {{- $_ := set $ours "WEBHOOK_BIND_ADDRESS" (printf ":%d" (int $values.ports.webhook)) }}
  {{- $_ := set $ours "WEBHOOK_SHUTDOWN_DELAY" "5s" }}
  {{- with include "@NAME@.suffix" . }}{{ $_ := set $ours "WEBHOOK_NAME_SUFFIX" . }}{{ end }}
{{- end }}
{{- if $values.certManager }}{{ $_ := set $ours "WEBHOOK_CERT_PATH" "/etc/webhook-certificate" }}{{ end }}
{{- if $values.namespaceSelector }}{{ $_ := set $ours "NAMESPACE_SELECTOR" "@DOMAIN@/enabled=true" }}{{ end }}
{{- if $values.autoSharding }}{{ $_ := set $ours "AUTO_SHARD" "true" }}{{ end }}
{{- if $values.shards }}{{ $_ := set $ours "SHARDED" "true" }}{{ end }}
{{- with $values.noWatch }}{{ $_ := set $ours "NO_WATCH" (join "," .) }}{{ end }}
{{- with $values.restarts }}
  {{- $budget := toString .budget | replace "false" "off" }}
  {{- if and (hasKey . "budget") (ne $budget "3") }}{{ $_ := set $ours "RESTART_BUDGET" $budget }}{{ end }}
  {{- if and .timeout (ne .timeout "15m") }}{{ $_ := set $ours "RESTART_TIMEOUT" .timeout }}{{ end }}
  {{- with .windows }}{{ $_ := set $ours "RESTART_WINDOW" (join ";" .) }}{{ end }}
  {{- with .canaries }}{{ $_ := set $ours "RESTART_CANARIES" . }}{{ end }}
  {{- if .approval }}{{ $_ := set $ours "RESTART_APPROVAL" "true" }}{{ end }}
{{- end }}
{{- $fields := dict }}
{{- if $values.singleNamespace }}{{ $_ := set $fields "WATCH_NAMESPACE" "metadata.namespace" }}{{ end }}
{{- if $values.shards }}{{ $_ := set $fields "SHARD" "metadata.labels['@DOMAIN@/shard']" }}{{ end }}
{{- range $values.env }}
  {{- if hasPrefix "OPERATOR_" .name }}
    {{- $_ := unset $ours (trimPrefix "OPERATOR_" .name) }}
    {{- $_ := unset $fields (trimPrefix "OPERATOR_" .name) }}
  {{- end }}
{{- end }}

{{- /* The first Deployment is for the objects that have no shard. */}}
{{- range $shard := prepend ($values.shards | default list) "" }}
  {{- $selector := include "@NAME@.selectorLabels" $ | fromYaml }}
  {{- if $shard }}{{ $_ := set $selector "@DOMAIN@/shard" $shard }}{{ end }}
  {{- $labels := merge (deepCopy $selector) (include "@NAME@.releaseLabels" $ | fromYaml) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "@NAME@{{ with $shard }}-{{ . }}{{ end }}"
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  replicas: {{ ternary (ternary 2 1 $values.highAvailability) $values.replicas (kindIs "invalid" $values.replicas) }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
    {{- if not $shard }}
    matchExpressions:
      - {key: "@DOMAIN@/shard", operator: DoesNotExist}
    {{- end }}
  strategy:
    type: RollingUpdate
    {{- /* With the node's ports, a new pod may have no place until an old one has gone. */}}
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ ternary 1 0 $values.hostNetwork }}}
  template:
    metadata:
      labels:
        {{- merge (deepCopy $selector) ($values.podLabels | default dict) $labels | toYaml | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "@NAME@.serviceAccountName" $ | quote }}
      enableServiceLinks: false
      {{- if $values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with $values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" "topologySpreadConstraints" }}
        {{- with get $values $field }}
          {{- dict $field . | toYaml | nindent 6 }}
        {{- end }}
      {{- end }}
      {{- if and $values.highAvailability (not $values.topologySpreadConstraints) }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "@NAME@.selectorLabels" $ | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: operator
          image: {{ include "@NAME@.image" $ | quote }}
          {{- with $values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          {{- with $values.extraArgs }}
          args:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          env:
            {{- range $name, $value := $ours }}
            - name: OPERATOR_{{ $name }}
              value: {{ $value | quote }}
            {{- end }}
            {{- range $name, $path := $fields }}
            - name: OPERATOR_{{ $name }}
              valueFrom: {fieldRef: {fieldPath: {{ $path | quote }}}}
            {{- end }}
            {{- if $values.hostNetwork }}
            {{- /* It would be the node's name, and a Lease is to name the pod. */}}
            - name: HOSTNAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- end }}
            {{- with $values.env }}
              {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: health, containerPort: {{ int $values.ports.health }}}
            - {name: metrics, containerPort: {{ int $values.ports.metrics }}}
            {{- if $operator.servesWebhooks }}
            - {name: webhook, containerPort: {{ int $values.ports.webhook }}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 10
            timeoutSeconds: 2
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 2
          {{- range $field := list "resources" "securityContext" }}
            {{- with get $values $field }}
              {{- dict $field . | toYaml | nindent 10 }}
            {{- end }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- if or $values.certManager $values.extraVolumeMounts }}
          volumeMounts:
            {{- if $values.certManager }}
            - {name: webhook-certificate, mountPath: /etc/webhook-certificate, readOnly: true}
            {{- end }}
            {{- with $values.extraVolumeMounts }}
              {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
      {{- if or $values.certManager $values.extraVolumes }}
      volumes:
        {{- if $values.certManager }}
        - {name: webhook-certificate, secret: {secretName: "@NAME@-webhook-tls"}}
        {{- end }}
        {{- with $values.extraVolumes }}
          {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
{{- end }}
