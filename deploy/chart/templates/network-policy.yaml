{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "fleetgate.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "fleetgate.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $peers := dict "webhook" .Values.networkPolicy.webhookFrom "ops" .Values.networkPolicy.metricsFrom }}
    - ports:
        - port: {{ $port }}
          protocol: TCP
      {{- with $peers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
