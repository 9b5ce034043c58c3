{{- $_ := required "give the template, as with --set-file 'files.service\\.yaml=service.yaml'" (index .Values.files "service.yaml") }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data: {{ toJson .Values.files }}
