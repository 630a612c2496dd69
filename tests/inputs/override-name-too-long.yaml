# Right: deny (name-too-long). A name over 63 characters is never snapshotted.
apiVersion: v1
kind: Namespace
metadata: {name: ovlong}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: ovlong}
data: {tier: base}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ResourceOverride
metadata: {name: settings-for-the-eastern-production-clusters-of-the-checkout-team-v2, namespace: ovlong}
spec:
  placement: {name: ovlong}
  resourceSelectors:
  - {group: '', version: v1, kind: ConfigMap, name: settings}
  policy:
    overrideRules:
    - clusterSelector:
        clusterSelectorTerms: []
      jsonPatchOverrides:
      - {op: replace, path: /data/tier, value: tuned}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: ovlong}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: Namespace, name: ovlong}
  policy:
    placementType: PickFixed
    clusterNames: [real-1]
