{{/* A hub has one fleetgate, and the program looks for its objects by name, so names do not follow the release. */}}
{{- define "fleetgate.selector" -}}
app.kubernetes.io/name: fleetgate
{{- end }}

{{- define "fleetgate.labels" -}}
{{ include "fleetgate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "fleetgate.clusterMetadata" -}}
name: fleetgate
labels:
  {{- include "fleetgate.labels" . | nindent 2 }}
{{- end }}

{{- define "fleetgate.metadata" -}}
namespace: {{ .Release.Namespace }}
{{ include "fleetgate.clusterMetadata" . }}
{{- end }}
