# Right: deny the run (or warn on the override): the ConfigMap has no labels, so the patch fails on every prod cluster. Apply the run last.
apiVersion: v1
kind: Namespace
metadata: {name: ovpath}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: ovpath}
data: {tier: base}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ResourceOverride
metadata: {name: tune, namespace: ovpath}
spec:
  placement: {name: ovpath}
  resourceSelectors:
  - {group: '', version: v1, kind: ConfigMap, name: settings}
  policy:
    overrideRules:
    - clusterSelector:
        clusterSelectorTerms:
        - labelSelector:
            matchLabels: {env: prod}
      jsonPatchOverrides:
      - {op: add, path: /metadata/labels/zone, value: blue}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: ovpath}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: Namespace, name: ovpath}
  policy: {placementType: PickAll}
  strategy: {type: External}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateStrategy
metadata: {name: ovpath}
spec:
  stages:
  - name: staging
    labelSelector:
      matchLabels: {env: staging}
    maxConcurrency: 4
  - name: canary
    labelSelector:
      matchLabels: {env: canary}
    maxConcurrency: 4
  - name: prod
    labelSelector:
      matchLabels: {env: prod}
    maxConcurrency: 4
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateRun
metadata: {name: ovpath-1}
spec: {placementName: ovpath, stagedRolloutStrategyName: ovpath, state: Run}
