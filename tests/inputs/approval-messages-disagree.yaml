# Right: approval-identity only.
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterStagedUpdateRun
metadata: {name: shop-1}
spec: {placementName: shop, stagedRolloutStrategyName: waves, resourceSnapshotIndex: "0", state: Run}
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterApprovalRequest
metadata:
  name: shop-1-canary
  labels: {kubernetes-fleet.io/targetupdaterun: shop-1, kubernetes-fleet.io/targetUpdatingStage: canary}
spec: {parentStageRollout: shop-1, targetStage: canary}
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterStagedUpdateStrategy
metadata: {name: waves}
spec: {stages: [{name: canary, labelSelector: {}, afterStageTasks: [{type: Approval}]}]}
