# Right: warn that KubeFleet drops the nodePort written here, and say how to keep it.
apiVersion: v1
kind: Namespace
metadata: {name: nodeport}
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: nodeport}
spec:
  type: NodePort
  selector: {app: db}
  ports:
  - {port: 5432, nodePort: 30432}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: nodeport}
spec:
  resourceSelectors:
  - {group: '', version: v1, kind: Namespace, name: nodeport}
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
metadata: {name: nodeport-1}
spec: {placementName: nodeport, stagedRolloutStrategyName: all, state: Run}
