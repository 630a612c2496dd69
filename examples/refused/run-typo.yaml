# The strategy name has a typo.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateRun
metadata:
  name: web-typo
spec:
  placementName: web
  stagedRolloutStrategyName: three-stage
  state: Run
