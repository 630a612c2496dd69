# A wait of zero, and two stages that would share one approval.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateStrategy
metadata:
  name: hasty
spec:
  stages:
    - name: prod
      labelSelector:
        matchLabels:
          region: east
      afterStageTasks:
        - type: Approval
        - type: TimedWait
          waitTime: 0s
    - name: prod
      labelSelector:
        matchLabels:
          region: west
      afterStageTasks:
        - type: Approval
