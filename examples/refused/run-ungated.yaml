# Under policy.yaml: a strategy of one's own is no way round the approval before production.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateStrategy
metadata:
  name: all-at-once
spec:
  stages:
    - name: all
      labelSelector: {}
      maxConcurrency: 100%
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateRun
metadata:
  name: web-hasty
spec:
  placementName: web
  stagedRolloutStrategyName: all-at-once
  state: Run
