apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateRun
metadata:
  name: shop-v2
  annotations:
    # Takes over if v1 is still on its way. With fleetgate.dev/follows it would go behind it.
    fleetgate.dev/supersedes: shop-v1
spec:
  placementName: shop
  stagedRolloutStrategyName: shop
  state: Run
