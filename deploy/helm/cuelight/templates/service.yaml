apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: { app.kubernetes.io/name: cuelight, app.kubernetes.io/instance: {{ .Release.Name }} }
  ports: [ { name: http, port: 8620 } ]
{{- if .Values.cluster }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: cuelight, app.kubernetes.io/instance: {{ .Release.Name }} }
{{- end }}
