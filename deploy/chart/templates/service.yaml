apiVersion: v1
kind: Service
metadata:
  {{- include "fleetgate.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "fleetgate.selector" . | nindent 4 }}
  ports:
    - name: webhook
      port: {{ .Values.service.port }}
      targetPort: webhook
    - name: ops
      port: 8080
      targetPort: ops
