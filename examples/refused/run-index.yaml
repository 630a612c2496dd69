# The placement has no snapshot 7.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateRun
metadata:
  name: web-rollback
spec:
  placementName: web
  stagedRolloutStrategyName: three-stages
  resourceSnapshotIndex: "7"
  state: Run
