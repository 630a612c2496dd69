# Three mistakes that KubeFleet stores without a word in a ResourcePlacement.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ResourcePlacement
metadata:
  name: checkout
  namespace: default
spec:
  resourceSelectors:
    - group: "" # Deployments are in the group apps.
      version: v1
      kind: Deployment
      name: checkout
  policy:
    placementType: PickAll
    affinity:
      clusterAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          clusterSelectorTerms:
            - propertySelector:
                matchExpressions: # No cluster has both at least 10 and fewer than 5 nodes.
                  - { name: kubernetes-fleet.io/node-count, operator: Ge, values: ["10"] }
                  - { name: kubernetes-fleet.io/node-count, operator: Lt, values: ["5"] }
  strategy:
    rollingUpdate:
      maxSurge: "2" # In quotes, KubeFleet reads this as 0.
