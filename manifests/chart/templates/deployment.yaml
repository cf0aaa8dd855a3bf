{{- $name := include "handrail.name" . }}
{{- $database := .Values.database }}
{{- $sqlite := eq $database.kind "sqlite" }}
{{- if and $sqlite (gt (int .Values.replicas) 1) }}
{{- fail "SQLite serves one process. Set replicas to 1, or database.kind to postgresql" }}
{{- end }}
{{- $secret := required "Set existingSecret to the name of the Secret that holds SLACK_BOT_TOKEN" .Values.existingSecret }}
{{- $repository := required "Set image.repository to where you pushed the image" .Values.image.repository }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "handrail.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  strategy:
    {{- if $sqlite }}
    type: Recreate # the old process must let go of the file first
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels: {{- include "handrail.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "handrail.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false # or the Service would add HANDRAIL_* variables
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: handrail
          image: {{ printf "%s:%s" $repository (toString (.Values.image.tag | default .Chart.AppVersion)) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: http, containerPort: 8080}
          envFrom:
            - secretRef: {name: {{ $secret | quote }}}
          env:
            - {name: HANDRAIL_LISTEN, value: "0.0.0.0:8080"}
            - name: HANDRAIL_DATABASE_URL
              {{- if $sqlite }}
              value: sqlite:////data/handrail.db
              {{- else }}
              valueFrom:
                secretKeyRef:
                  name: {{ $database.postgresql.secretName | default $secret | quote }}
                  key: {{ $database.postgresql.secretKey | quote }}
              {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150 # a migration may take a while
          # Not /readyz: a restart cures no outage of Slack or the database, and interrupts rollouts.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # Without Slack, /alerts, /locks and /mcp still work, so the pod stays in the Service.
          readinessProbe:
            httpGet: {path: "/readyz?exclude=slack", port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            # The whole folder, since a subPath mount never sees a changed ConfigMap.
            - {name: config, mountPath: /etc/handrail, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $sqlite }}
            - {name: data, mountPath: /data}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: tmp, emptyDir: {}}
        {{- if and $sqlite $database.sqlite.persistent }}
        - {name: data, persistentVolumeClaim: {claimName: {{ $database.sqlite.existingClaim | default $name | quote }}}}
        {{- else if $sqlite }}
        - {name: data, emptyDir: {}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if not $sqlite }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "handrail.selector" . | nindent 14 }}
      {{- end }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
