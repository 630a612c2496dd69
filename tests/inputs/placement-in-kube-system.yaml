# Right: warn that KubeFleet does not watch reserved namespaces, so later edits are not released; status should not say 'up to date' while diff shows a change.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: leader, namespace: kube-system}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get]
---
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ResourcePlacement
metadata: {name: leader, namespace: kube-system}
spec:
  resourceSelectors:
  - {group: rbac.authorization.k8s.io, version: v1, kind: Role, name: leader}
  policy: {placementType: PickAll}
