# A release is one commit: the change under app/, and one more run here. Keep the last two that succeeded,
# which are where `fleetgate rollback` goes back to, and remove any that failed or was replaced.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - shop-v1.yaml
  # The second release adds this line:
  # - shop-v2.yaml
