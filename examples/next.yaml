# A new version for every cluster, and one more setting for production.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: web
data:
  version: "2"
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ResourceOverride
metadata:
  name: production
  namespace: web
spec:
  placement:
    name: web
  resourceSelectors:
    - { group: "", version: v1, kind: ConfigMap, name: settings }
  policy:
    overrideRules:
      - clusterSelector:
          clusterSelectorTerms:
            - labelSelector:
                matchLabels:
                  env: prod
        jsonPatchOverrides:
          - { op: add, path: /data/replicas, value: "3" }
