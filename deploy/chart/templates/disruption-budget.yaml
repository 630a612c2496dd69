apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "fleetgate.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "fleetgate.selector" . | nindent 6 }}
