# A stock hub runs no pods in the namespace argocd. Install Argo CD in fleet-argocd, or on another cluster.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop
  namespace: fleet-argocd
  annotations:
    # A held run stays in Stop while Git says Run. Comparing through fleetgate's webhook keeps that from being drift.
    argocd.argoproj.io/compare-options: ServerSideDiff=true,IncludeMutationWebhook=true
spec:
  project: default
  destination:
    server: https://kubernetes.default.svc
  # One source. Argo CD resolves each by itself, and with two it may sync a new run beside the commit before.
  source:
    repoURL: https://git.example.com/shop.git
    path: by-hand/waves
  syncPolicy:
    automated:
      prune: true
    # By default Argo CD gives up on a commit after five retries, and a run or a freeze lasts longer than those.
    retry:
      limit: -1
      refresh: true # Retry with the newest commit. It needs Argo CD 3.2.
      backoff: { duration: 10s, factor: 2, maxDuration: 2m }
