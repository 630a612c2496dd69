groups:
  - name: fleetgate
    rules:
      - alert: FleetgateDown
        expr: absent(fleetgate_ready == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No fleetgate replica is ready, so new placements and runs may be refused.
      - alert: FleetgateNoLeader
        expr: max(fleetgate_leader) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: No replica leads. KubeFleet's runs are not held for freezes, and ours do not advance.
      - alert: FleetgateCertificateExpiring
        expr: fleetgate_certificate_expiry_timestamp_seconds > 0 < time() + 7 * 86400
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The serving certificate expires within a week and has not been renewed.
      - alert: FleetgateClaimsUndecided
        expr: increase(fleetgate_claims_total{outcome="undecided"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Runs were refused because their claim could not be decided.
      - alert: FleetgateRolloutStalled
        expr: sum by (reason) (fleetgate_rollouts_stalled) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A rolling update cannot move. Its placement's RolloutStalled Event says why.
      - alert: FleetgatePolicyUnreadable
        expr: max by (policy) (fleetgate_policy_unreadable) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A RolloutPolicy cannot be understood, so its placements stand still. fleetgate doctor says why.
      - alert: FleetgateCacheStale
        expr: fleetgate_cache_age_seconds > 40
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A replica has long been without its cache. It judges on live reads, which load the API server.
      - alert: FleetgateTwoControllers
        expr: increase(fleetgate_loop_stand_downs_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Both fleetgate and another controller are driving update runs.
      # max_over_time bridges a change of leader, which would otherwise start the wait again.
      - alert: FleetgateRunStuck
        expr: max by (namespace, name) (max_over_time(fleetgate_run_needs_attention{state="Stuck"}[2m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A cluster of this run does not finish. fleetgate status says which, and why.
      - alert: FleetgateRunFailed
        expr: max by (namespace, name) (max_over_time(fleetgate_run_needs_attention{state="Failed"}[2m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: This run has failed, and its placement has no newer one. fleetgate status says what to do.
      - alert: FleetgateRunWaitsTooLong
        expr: max by (namespace, name) (max_over_time(fleetgate_run_needs_attention{state=~"Held|AwaitingApproval"}[2m]))
        for: 4h
        labels: { severity: warning }
        annotations:
          summary: This run has waited four hours for an approval, a check or a policy. fleetgate status says which.
      - alert: FleetgateChangeRefused
        expr: max by (namespace, name) (max_over_time(fleetgate_change_refused[2m]))
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: This placement has had a change for an hour that cannot be released. fleetgate status says why.
      - alert: FleetgateEndpointFailing
        expr: max by (kind, name) (avg_over_time(fleetgate_endpoint_up[5m])) < 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A metric source or notification sink keeps failing. fleetgate doctor says how.
      - alert: FleetgateEndpointsFileFaulty
        expr: max(fleetgate_endpoints_file_faulty) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The endpoints file has a fault. The last good one is in use, but a new replica cannot start.
