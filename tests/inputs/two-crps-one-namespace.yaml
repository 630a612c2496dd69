# Right: warn. Both placements put one Namespace on real-1 without co-ownership.
apiVersion: v1
kind: Namespace
metadata: {name: twocrp}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: twocrp}
data: {tier: base}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: twocrp}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: Namespace, name: twocrp}
  policy:
    placementType: PickFixed
    clusterNames: [real-1]
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: twocrp-b}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: Namespace, name: twocrp}
  policy:
    placementType: PickFixed
    clusterNames: [real-1]
