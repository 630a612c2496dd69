# Staging with a short soak, canary one cluster at a time, and production after an approval.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateStrategy
metadata:
  name: three-stages
spec:
  stages:
    - name: staging
      labelSelector:
        matchLabels:
          env: staging
      maxConcurrency: 100%
      afterStageTasks:
        - type: TimedWait
          waitTime: 2s
    - name: canary
      labelSelector:
        matchLabels:
          env: canary
      sortingLabelKey: order
    - name: prod
      labelSelector:
        matchLabels:
          env: prod
      maxConcurrency: 2
      beforeStageTasks:
        - type: Approval
