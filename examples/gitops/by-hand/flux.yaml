# Flux dry-runs a whole Kustomization, and applies runs before strategies. So runs get one of their own,
# which is applied once the same revision of the rest has been.
# A stock hub runs no pods in flux-system. Install Flux with --namespace fleet-flux.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: shop
  namespace: fleet-flux
spec:
  sourceRef: { kind: GitRepository, name: fleet-flux }
  path: ./by-hand/app
  interval: 10m
  retryInterval: 30s
  prune: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: shop-runs
  namespace: fleet-flux
spec:
  sourceRef: { kind: GitRepository, name: fleet-flux }
  path: ./by-hand/runs
  dependsOn:
    - name: shop
  interval: 10m
  # In guard mode a run is refused until its placement is scheduled.
  retryInterval: 30s
  prune: true
  # Ready once every run in Git has succeeded. Flux takes up no new commit while it waits, so it waits only briefly,
  # and looks again at each retry.
  wait: true
  timeout: 1m
  healthCheckExprs:
    - apiVersion: placement.kubernetes-fleet.io/v1
      kind: ClusterStagedUpdateRun # StagedUpdateRun for a namespaced placement
      current: status.conditions.exists(c, c.type == 'Succeeded' && c.status == 'True')
      # A hold for a policy, such as a freeze, is lifted without anyone's help. Any other needs a person.
      failed: >-
        !status.conditions.exists(c, c.type == 'Succeeded' && c.status == 'True') && (
          status.conditions.exists(c, c.type in ['Initialized', 'Succeeded'] && c.status == 'False') ||
          has(metadata.annotations) && 'fleetgate.dev/hold' in metadata.annotations &&
          !metadata.annotations['fleetgate.dev/hold'].startsWith('policy: policy "'))
