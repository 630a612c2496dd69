# Right: warn (override-overwrites, as for a mapping): the add replaces the whole env list, so CPUS and DB are lost in prod; suggest the path .../env/-.
apiVersion: v1
kind: Namespace
metadata: {name: envlist}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: envlist}
spec:
  replicas: 0
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: web
        image: registry.example.com/web:1
        env:
        - {name: CPUS, value: '1'}
        - {name: DB, value: db.shop}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: envlist}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: Namespace, name: envlist}
  policy: {placementType: PickAll}
  strategy: {type: External}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ResourceOverride
metadata: {name: tune, namespace: envlist}
spec:
  placement: {name: envlist}
  resourceSelectors:
  - {group: apps, version: v1, kind: Deployment, name: web}
  policy:
    overrideRules:
    - clusterSelector:
        clusterSelectorTerms:
        - labelSelector:
            matchLabels: {env: prod}
      jsonPatchOverrides:
      - op: add
        path: /spec/template/spec/containers/0/env
        value:
        - {name: ZONE, value: east}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateStrategy
metadata: {name: all}
spec:
  stages:
  - name: all
    labelSelector: {}
    maxConcurrency: 100%
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateRun
metadata: {name: envlist-1}
spec: {placementName: envlist, stagedRolloutStrategyName: all, state: Run}
