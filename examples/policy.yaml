# Protects production for every placement.
apiVersion: fleetgate.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: production
spec:
  placements:
    - name: "*"
  approvals:
    - requiredBefore:
        matchLabels:
          env: prod
      groups: [release-managers]
  freeze:
    timeZone: Europe/Berlin
    windows:
      - { name: weekend, from: Fri 16:00, until: Mon 08:00 }
      - { name: year-end, from: 2036-12-23 00:00, until: 2037-01-02 08:00 }
    exemptGroups: [incident-commanders]
  health:
    clusterDeadline: 15m
    failureBudget: 15%
    watchFinishedClusters: true
  fleetChanges: Tolerate
