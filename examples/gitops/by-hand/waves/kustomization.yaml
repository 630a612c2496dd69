# For Argo CD: the application first, and then the runs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../app
  - ../runs
patches:
  - target: { kind: ClusterStagedUpdateRun }
    patch: |
      kind: any
      metadata:
        name: any
        annotations:
          argocd.argoproj.io/sync-wave: "1" # The last wave: Argo CD would hold a later one until the run ends.
