# Chart values for Azure Monitor with workload identity, which mounts the token that docs/checks.md names.
# The identity needs the role Monitoring Data Reader on the workspace.
podLabels:
  azure.workload.identity/use: "true"
serviceAccount:
  annotations:
    azure.workload.identity/client-id: CLIENT_ID
