# With no resourceSnapshotIndex, a run releases what is on the hub now.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateRun
metadata:
  name: web-v1
spec:
  placementName: web
  stagedRolloutStrategyName: three-stages
  state: Run
