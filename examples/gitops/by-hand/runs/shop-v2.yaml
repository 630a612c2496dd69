apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateRun
metadata:
  name: shop-v2
  annotations:
    # Takes over from whatever is still on its way, unless that is a rollback.
    fleetgate.dev/supersedes: "*"
spec:
  placementName: shop
  stagedRolloutStrategyName: shop
  state: Run
