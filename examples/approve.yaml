# A patch that approves a request. fleetgate fills in observedGeneration and records who approved.
#   kubectl patch careq NAME --subresource=status --type=merge --patch-file=examples/approve.yaml
status:
  conditions:
    - type: Approved
      status: "True"
      reason: Approved
      message: ""
      lastTransitionTime: "2026-01-01T00:00:00Z" # The schema requires a time; nothing reads it.
