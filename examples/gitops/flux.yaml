# Flux dry-runs a whole Kustomization, and applies runs before strategies. So runs get one of their own,
# which is applied once the same revision of the rest has been.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: shop
  namespace: flux-system
spec:
  sourceRef: { kind: GitRepository, name: flux-system }
  path: ./app
  interval: 10m
  prune: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: shop-runs
  namespace: flux-system
spec:
  sourceRef: { kind: GitRepository, name: flux-system }
  path: ./runs
  dependsOn:
    - name: shop
  interval: 10m
  # In guard mode a run is refused until its placement is scheduled.
  retryInterval: 30s
  prune: true
