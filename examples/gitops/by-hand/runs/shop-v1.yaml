apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateRun
metadata:
  name: shop-v1
spec:
  placementName: shop
  stagedRolloutStrategyName: shop
  state: Run
