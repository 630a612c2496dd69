# Right: skipped as a kustomize patch, or refused with a pointer to kubectl kustomize.
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: shop}
spec:
  strategy: {rollingUpdate: {maxUnavailable: 1}}
