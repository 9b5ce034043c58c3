{{- $labels := dict "app.kubernetes.io/name" "cuelight" "app.kubernetes.io/instance" .Release.Name | toJson }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ ternary 3 1 .Values.cluster }}
  serviceName: {{ .Release.Name }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
      annotations:
        checksum/files: {{ toJson .Values.files | sha256sum }}
    spec:
      serviceAccountName: {{ .Values.serviceAccountName }}
      # Otherwise a release named cuelight would set variables such as CUELIGHT_SERVICE_HOST.
      enableServiceLinks: false
      # Longer than the engine's own --grace.
      terminationGracePeriodSeconds: 40
      securityContext: { fsGroup: 8620, fsGroupChangePolicy: OnRootMismatch }
      topologySpreadConstraints:
        - { maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: { matchLabels: {{ $labels }} } }
      containers:
        - name: engine
          image: {{ required "give an `image`" .Values.image | quote }}
          args:
            - serve
            - /etc/cuelight/service.yaml
            - --listen=0.0.0.0:8620
            - --instance-path=/var/lib/cuelight/instance
            {{- if .Values.cluster }}
            - --cluster
            - --name=$(POD)
            {{- $_ := required "a cluster needs `nats`" .Values.nats }}
            {{- end }}
            {{- with .Values.nats }}
            - {{ printf "--nats=%s" . | quote }}
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          env: [ { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } } ]
          envFrom: [ secretRef: { name: {{ required "give a `secret` with CUELIGHT_TOKENS" .Values.secret | quote }} } ]
          ports: [ { name: http, containerPort: 8620 } ]
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, failureThreshold: 150 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 2 }
          resources: {{ toJson .Values.resources }}
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ ALL ] } }
          volumeMounts: {{ concat (list (dict "name" "files" "mountPath" "/etc/cuelight") (dict "name" "data" "mountPath" "/var/lib/cuelight")) .Values.volumeMounts | toJson }}
      volumes: {{ prepend .Values.volumes (dict "name" "files" "configMap" (dict "name" .Release.Name "defaultMode" 493)) | toJson }}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ ReadWriteOnce ]
        resources: { requests: { storage: {{ .Values.storage }} } }
        {{- with .Values.storageClassName }}
        storageClassName: {{ . }}
        {{- end }}
