# Rolls the namespace of app.yaml out to every cluster, and again whenever something in it changes.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata:
  name: web-rolling
  annotations:
    fleetgate.dev/rolling-update: '{"maxUnavailable": 2, "maxSurge": "25%"}'
spec:
  resourceSelectors:
    - { group: "", version: v1, kind: Namespace, name: web }
  strategy:
    type: External
