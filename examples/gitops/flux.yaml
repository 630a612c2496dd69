# A stock hub runs no pods in flux-system. Install Flux with --namespace fleet-flux.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: shop
  namespace: fleet-flux
spec:
  sourceRef: { kind: GitRepository, name: fleet-flux }
  path: ./app
  interval: 10m
  retryInterval: 30s
  prune: true
  # No `wait`: workloads never become ready on a hub, which runs none.
