# Right: warn. placement.scope defaults to Cluster, and only a ResourcePlacement is named app, so the override is ignored.
apiVersion: v1
kind: Namespace
metadata: {name: ovscope}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: ovscope}
data: {tier: base}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: ovscope}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: Namespace, name: ovscope, selectionScope: NamespaceOnly}
  policy:
    placementType: PickFixed
    clusterNames: [real-1]
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ResourceOverride
metadata: {name: tune, namespace: ovscope}
spec:
  placement: {name: app}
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
kind: ResourcePlacement
metadata: {name: app, namespace: ovscope}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: ConfigMap, name: settings}
  policy:
    placementType: PickFixed
    clusterNames: [real-1]
