# Refused while web-v1 is active.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateRun
metadata:
  name: web-v2
spec:
  placementName: web
  stagedRolloutStrategyName: three-stages
  state: Run
