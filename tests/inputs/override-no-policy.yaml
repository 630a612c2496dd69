# Right: check exits 1, since the CRD requires spec.policy.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ResourceOverride
metadata: {name: tune, namespace: shop}
spec:
  resourceSelectors: [{group: '', version: v1, kind: ConfigMap, name: settings}]
