# Right: deny the budget: maxUnavailable under PickAll blocks every eviction. Apply the eviction last.
apiVersion: v1
kind: Namespace
metadata: {name: budget}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: budget}
data: {tier: base}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: budget}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: Namespace, name: budget}
  policy: {placementType: PickAll}
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterResourcePlacementDisruptionBudget
metadata: {name: budget}
spec: {maxUnavailable: 1}
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterResourcePlacementEviction
metadata: {name: budget}
spec: {placementName: budget, clusterName: prod-1}
