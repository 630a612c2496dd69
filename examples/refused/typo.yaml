# Placement web with its namespace mistyped. Once web is on clusters, this would empty them all.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata:
  name: web
spec:
  resourceSelectors:
    - group: ""
      version: v1
      kind: Namespace
      name: wep
  strategy:
    type: External
