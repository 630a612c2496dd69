# The same application, released only by the runs in Git.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../app
patches:
  - target: { kind: ClusterResourcePlacement }
    patch: '[{ "op": "remove", "path": "/metadata/annotations" }]'
