# The strategy is well formed, but does not fit this fleet.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateStrategy
metadata:
  name: east-first
spec:
  stages:
    - name: east
      labelSelector:
        matchLabels:
          region: east
    - name: prod
      labelSelector:
        matchLabels:
          env: prod
---
# Eastern production clusters are in both stages, and some western ones in neither.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateRun
metadata:
  name: web-east-first
spec:
  placementName: web
  stagedRolloutStrategyName: east-first
  state: Run
