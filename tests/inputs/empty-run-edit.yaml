# Right: after empty-run-before.yaml and this edit (confirmed, or past admission), 'fleetgate start runtypo' is refused, since it releases 0 objects over 2.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: runtypo}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: Namespace, name: runtpyo}
  policy: {placementType: PickAll}
  strategy: {type: External}
