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

{{- define "fleetgate.podSettings" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
{{- range $field, $value := dict "imagePullSecrets" .Values.image.pullSecrets "priorityClassName" .Values.priorityClassName "nodeSelector" .Values.nodeSelector "tolerations" .Values.tolerations }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "fleetgate.containerSettings" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}
