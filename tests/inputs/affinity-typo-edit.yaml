# Right: deny. After affinity-typo-before.yaml, no cluster matches, so all 5 are emptied at once.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: afftypo}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: Namespace, name: afftypo}
  policy:
    placementType: PickAll
    affinity:
      clusterAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          clusterSelectorTerms:
          - labelSelector:
              matchLabels: {region: East}
  strategy:
    rollingUpdate: {unavailablePeriodSeconds: 1}
