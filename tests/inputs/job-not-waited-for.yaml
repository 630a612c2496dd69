# Right: start, plan or status says that KubeFleet does not wait for a Job (the binding has the reason NotAllWorkAreAvailabilityTrackable).
apiVersion: v1
kind: Namespace
metadata: {name: job}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, namespace: job}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: m, image: 'migrate:1'}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: job}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: Namespace, name: job}
  policy: {placementType: PickAll}
  strategy: {type: External}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateStrategy
metadata: {name: all}
spec:
  stages:
  - name: all
    labelSelector: {}
    maxConcurrency: 100%
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterStagedUpdateRun
metadata: {name: job-1}
spec: {placementName: job, stagedRolloutStrategyName: all, state: Run}
