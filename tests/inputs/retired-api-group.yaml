# Right: check exits 1 and says to use placement.kubernetes-fleet.io/v1.
apiVersion: fleet.azure.com/v1alpha1
kind: ClusterResourcePlacement
metadata: {name: oldgrp}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: Namespace, name: oldgrp}
  policy: {placementType: PickAll}
