{{- /* files/webhooks.json is generated from the code behind --register-url. No caBundle is rendered, so none drifts. */ -}}
{{- $us := printf "system:serviceaccount:%s:fleetgate" .Release.Namespace }}
{{- $withUs := .Values.trustedUsers }}
{{- if or .Values.loops .Values.autoRelease }}
{{- $withUs = append $withUs $us }}
{{- end }}
{{- $names := dict `["@USERS@","@SELF@"]` $withUs `["@USERS@"]` .Values.trustedUsers `["@GROUPS@"]` .Values.trustedGroups }}
{{- range $kind, $hooks := .Files.Get "files/webhooks.json" | fromJson }}
{{- range $hook := $hooks }}
{{- $service := dict "name" "fleetgate" "namespace" $.Release.Namespace "port" (int $.Values.service.port) "path" $hook.clientConfig.url }}
{{- $_ := set $hook "clientConfig" (dict "service" $service) }}
{{- if $.Values.observe }}
{{- $_ = set $hook "failurePolicy" "Ignore" }}
{{- end }}
{{- range $condition := $hook.matchConditions }}
{{- range $placeholder, $list := $names }}
{{- $_ = set $condition "expression" (replace $placeholder (toRawJson ($list | default list)) $condition.expression) }}
{{- end }}
{{- $_ = set $condition "expression" (replace "@SELF@" $us $condition.expression) }}
{{- end }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  {{- include "fleetgate.clusterMetadata" $ | nindent 2 }}
  annotations:
    admissions.enforcer/disabled: "true"
  {{- with $.Values.tls.certManagerCertificate }}
    cert-manager.io/inject-ca-from: {{ printf "%s/%s" $.Release.Namespace . | quote }}
  {{- end }}
webhooks:
  {{- toYaml $hooks | nindent 2 }}
{{- end }}
