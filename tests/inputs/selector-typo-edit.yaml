# Right: deny. After selector-typo-before.yaml, this edit selects no object, so every cluster is emptied.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: seltypo}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: Namespace, name: seltpyo}
  policy: {placementType: PickAll}
  strategy:
    rollingUpdate: {unavailablePeriodSeconds: 1}
