# Puts the namespace on every member cluster. With the type External, members change only when a run releases to them.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata:
  name: web
spec:
  resourceSelectors:
    - group: ""
      version: v1
      kind: Namespace
      name: web
  strategy:
    type: External
