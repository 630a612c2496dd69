# Right: warn on a hub. The selected Namespace does not exist.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: nons}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: Namespace, name: nons}
  policy: {placementType: PickAll}
