# A small fleet for `fleetgate check` and `fleetgate plan`, which read only names, labels and taints.
# Export your own with: kubectl get memberclusters -o yaml
apiVersion: v1
kind: List
items:
  - apiVersion: cluster.kubernetes-fleet.io/v1
    kind: MemberCluster
    metadata:
      name: staging-east
      labels: { env: staging, region: east }
    spec:
      identity: { kind: ServiceAccount, name: staging-east, namespace: fleet-system }
  - apiVersion: cluster.kubernetes-fleet.io/v1
    kind: MemberCluster
    metadata:
      name: canary-east
      labels: { env: canary, region: east, order: "2" }
    spec:
      identity: { kind: ServiceAccount, name: canary-east, namespace: fleet-system }
  - apiVersion: cluster.kubernetes-fleet.io/v1
    kind: MemberCluster
    metadata:
      name: canary-west
      labels: { env: canary, region: west, order: "1" }
    spec:
      identity: { kind: ServiceAccount, name: canary-west, namespace: fleet-system }
  - apiVersion: cluster.kubernetes-fleet.io/v1
    kind: MemberCluster
    metadata:
      name: prod-east-1
      labels: { env: prod, region: east }
    spec:
      identity: { kind: ServiceAccount, name: prod-east-1, namespace: fleet-system }
  - apiVersion: cluster.kubernetes-fleet.io/v1
    kind: MemberCluster
    metadata:
      name: prod-east-2
      labels: { env: prod, region: east }
    spec:
      identity: { kind: ServiceAccount, name: prod-east-2, namespace: fleet-system }
  - apiVersion: cluster.kubernetes-fleet.io/v1
    kind: MemberCluster
    metadata:
      name: prod-west-1
      labels: { env: prod, region: west }
    spec:
      identity: { kind: ServiceAccount, name: prod-west-1, namespace: fleet-system }
