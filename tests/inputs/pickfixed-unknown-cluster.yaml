# Right: warn that no MemberCluster is named prod4 (did you mean prod-4?).
apiVersion: v1
kind: Namespace
metadata: {name: fixtypo}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: fixtypo}
data: {tier: base}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: fixtypo}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: Namespace, name: fixtypo}
  policy:
    placementType: PickFixed
    clusterNames: [prod-1, prod-2, prod-3, prod4]
