# Right: deny both evictions: one targets a PickFixed placement, one no placement (that one only warns in a dry run). Apply them last.
apiVersion: v1
kind: Namespace
metadata: {name: evfix}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: evfix}
data: {tier: base}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: evfix}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: Namespace, name: evfix}
  policy:
    placementType: PickFixed
    clusterNames: [prod-1, prod-2]
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterResourcePlacementEviction
metadata: {name: evfix}
spec: {placementName: evfix, clusterName: prod-1}
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterResourcePlacementEviction
metadata: {name: evnone}
spec: {placementName: no-such-placement, clusterName: prod-1}
