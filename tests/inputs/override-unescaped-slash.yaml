# Right: deny. A slash in an annotation key must be written ~1; this path can never apply.
apiVersion: v1
kind: Namespace
metadata: {name: ovslash}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: ovslash
  annotations: {owner: shop}
data: {tier: base}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ResourceOverride
metadata: {name: tune, namespace: ovslash}
spec:
  placement: {name: ovslash}
  resourceSelectors:
  - {group: '', version: v1, kind: ConfigMap, name: settings}
  policy:
    overrideRules:
    - clusterSelector:
        clusterSelectorTerms: []
      jsonPatchOverrides:
      - {op: add, path: /metadata/annotations/example.com/zone, value: blue}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: ovslash}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: Namespace, name: ovslash}
  policy:
    placementType: PickFixed
    clusterNames: [real-1]
