apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata:
  name: shop
  annotations:
    # Each commit becomes a run by this strategy.
    fleetgate.dev/auto-release: shop
spec:
  resourceSelectors:
    - { group: "", version: v1, kind: Namespace, name: shop }
  strategy:
    type: External
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateStrategy
metadata:
  name: shop
spec:
  stages:
    - name: early
      labelSelector:
        matchExpressions:
          - { key: env, operator: NotIn, values: [prod] }
      maxConcurrency: 100%
    - name: prod
      labelSelector:
        matchLabels:
          env: prod
      maxConcurrency: 25%
      beforeStageTasks:
        - type: Approval
