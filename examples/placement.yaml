# Puts the namespace on every member cluster. Under External, only a run moves it.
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
