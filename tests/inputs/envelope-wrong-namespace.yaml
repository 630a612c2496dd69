# Right: deny. The wrapped object is in another namespace than its envelope.
apiVersion: v1
kind: Namespace
metadata: {name: env}
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ResourceEnvelope
metadata: {name: wrapped, namespace: env}
data:
  quota.yaml:
    apiVersion: v1
    kind: ResourceQuota
    metadata: {name: limits, namespace: other}
    spec:
      hard: {pods: '5'}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: env}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: Namespace, name: env}
  policy:
    placementType: PickFixed
    clusterNames: [real-1]
