# Right: unchecked, or a warning that says 'among the files': the hub may have more clusters.
apiVersion: cluster.kubernetes-fleet.io/v1
kind: MemberCluster
metadata: {name: newest}
spec: {identity: {kind: ServiceAccount, name: agent, namespace: fleet-system, apiGroup: ''}}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: shop}
spec:
  resourceSelectors: [{group: '', version: v1, kind: Namespace, name: shop}]
  policy: {placementType: PickN, numberOfClusters: 3}
