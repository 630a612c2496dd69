# A stock hub runs no pods in the namespace argocd. Install Argo CD in fleet-argocd, or on another cluster.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop
  namespace: fleet-argocd
spec:
  project: default
  destination:
    server: https://kubernetes.default.svc
  source:
    repoURL: https://git.example.com/shop.git
    path: app
  syncPolicy:
    automated:
      prune: true
