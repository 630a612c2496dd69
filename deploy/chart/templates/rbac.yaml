{{- /* files/rbac.json is generated from the table that fleetgate checks its permissions against at start. */ -}}
{{- $table := .Files.Get "files/rbac.json" | fromJson }}
{{- $duties := concat (list "always") .Values.loops }}
{{- if dig "endpoints" "secretName" "" .Values.AsMap }}
{{- $duties = append $duties "endpoints" }}
{{- end }}
{{- if .Values.autoRelease }}
{{- $duties = append $duties "autoRelease" }}
{{- end }}
{{- if .Values.autoRollback }}
{{- $duties = append $duties "autoRollback" }}
{{- end }}
{{- if not .Values.tls.secretName }}
{{- $duties = append $duties "keepsSecret" }}
{{- end }}
{{- if not .Values.tls.certManagerCertificate }}
{{- $duties = append $duties "publishesCA" }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fleetgate.metadata" . | nindent 2 }}
  {{- with dig "serviceAccount" "annotations" dict .Values.AsMap }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- range $kind, $metadata := dict "ClusterRole" "fleetgate.clusterMetadata" "Role" "fleetgate.metadata" }}
{{- $rules := list }}
{{- range $duties }}
{{- $rules = concat $rules (index $table . $kind) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include $metadata $ | nindent 2 }}
rules:
  {{- toYaml (uniq $rules) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include $metadata $ | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: fleetgate
subjects:
  - kind: ServiceAccount
    name: fleetgate
    namespace: {{ $.Release.Namespace }}
{{- end }}
{{- /* An upgrade with --reuse-values does not have the value. */}}
{{- if dig "shareSettings" true .Values.AsMap }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetgate-settings
  labels:
    {{- include "fleetgate.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [fleetgate-leader]
    verbs: [get]
  {{- if ne .Release.Namespace "fleet-gate" }}
  # Commands find the namespace here.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [fleetgate]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetgate-settings
  labels:
    {{- include "fleetgate.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleetgate-settings
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:authenticated
{{- end }}
