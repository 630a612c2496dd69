# Each of the chart's alerts is quiet at one time and fires at a later one: promtool test rules tests/alerts.yaml
rule_files: [../deploy/chart/files/alerts.yaml]
tests:
  # One ready replica is enough.
  - interval: 1m
    input_series:
      - { series: 'fleetgate_ready{pod="a"}', values: 0x20 }
      - { series: 'fleetgate_ready{pod="b"}', values: 1x5 0x14 }
    alert_rule_test:
      - { alertname: FleetgateDown, eval_time: 5m }
      - alertname: FleetgateDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No fleetgate replica is ready, so new placements and runs may be refused.
  - interval: 1m
    input_series:
      - { series: 'fleetgate_leader{pod="a"}', values: 0x20 }
      - { series: 'fleetgate_leader{pod="b"}', values: 1x5 0x14 }
    alert_rule_test:
      - { alertname: FleetgateNoLeader, eval_time: 8m }
      - alertname: FleetgateNoLeader
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: No replica leads. KubeFleet's runs are not held for freezes, and ours do not advance.
  # The first has a week and two hours left, and the second has no certificate yet.
  - interval: 1m
    input_series:
      - { series: 'fleetgate_certificate_expiry_timestamp_seconds{pod="a"}', values: 612000x240 }
      - { series: 'fleetgate_certificate_expiry_timestamp_seconds{pod="b"}', values: 0x240 }
    alert_rule_test:
      - { alertname: FleetgateCertificateExpiring, eval_time: 2h }
      - alertname: FleetgateCertificateExpiring
        eval_time: 4h
        exp_alerts:
          - exp_labels: { pod: a, severity: warning }
            exp_annotations:
              summary: The serving certificate expires within a week and has not been renewed.
  - interval: 1m
    input_series:
      - { series: 'fleetgate_claims_total{outcome="undecided"}', values: 0x5 1x5 }
      - { series: 'fleetgate_claims_total{outcome="refused"}', values: 0+1x10 }
    alert_rule_test:
      - { alertname: FleetgateClaimsUndecided, eval_time: 5m }
      - alertname: FleetgateClaimsUndecided
        eval_time: 8m
        exp_alerts:
          - exp_labels: { outcome: undecided, severity: warning }
            exp_annotations:
              summary: Runs were refused because their claim could not be decided.
  - interval: 1m
    input_series:
      - { series: 'fleetgate_rollouts_stalled{reason="NoSnapshot"}', values: 1x20 }
      - { series: 'fleetgate_rollouts_stalled{reason="NeedsApproval"}', values: 0x20 }
    alert_rule_test:
      - { alertname: FleetgateRolloutStalled, eval_time: 14m }
      - alertname: FleetgateRolloutStalled
        eval_time: 16m
        exp_alerts:
          - exp_labels: { reason: NoSnapshot, severity: warning }
            exp_annotations:
              summary: A rolling update cannot move. Its placement's RolloutStalled Event says why.
  - interval: 1m
    input_series:
      - { series: 'fleetgate_policy_unreadable{pod="a",policy="prod"}', values: _x5 1x5 }
    alert_rule_test:
      - { alertname: FleetgatePolicyUnreadable, eval_time: 4m }
      - alertname: FleetgatePolicyUnreadable
        eval_time: 8m
        exp_alerts:
          - exp_labels: { policy: prod, severity: critical }
            exp_annotations:
              summary: A RolloutPolicy cannot be understood, so its placements stand still. fleetgate doctor says why.
  - interval: 1m
    input_series:
      - { series: 'fleetgate_cache_age_seconds{pod="a"}', values: 20x30 }
      - { series: 'fleetgate_cache_age_seconds{pod="b"}', values: 0+60x30 }
    alert_rule_test:
      - { alertname: FleetgateCacheStale, eval_time: 10m }
      - alertname: FleetgateCacheStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pod: b, severity: warning }
            exp_annotations:
              summary: A replica has long been without its cache. It judges on live reads, which load the API server.
  - interval: 1m
    input_series:
      - { series: 'fleetgate_loop_stand_downs_total{pod="a"}', values: 0x5 1x5 }
    alert_rule_test:
      - { alertname: FleetgateTwoControllers, eval_time: 5m }
      - alertname: FleetgateTwoControllers
        eval_time: 8m
        exp_alerts:
          - exp_labels: { pod: a, severity: warning }
            exp_annotations:
              summary: Both fleetgate and another controller are driving update runs.
  # The leader changes in the sixth minute, and the wait does not start again.
  - interval: 1m
    input_series:
      - { series: 'fleetgate_run_needs_attention{pod="a",namespace="shop",name="web-1",state="Stuck"}', values: 1x4 stale }
      - { series: 'fleetgate_run_needs_attention{pod="b",namespace="shop",name="web-1",state="Stuck"}', values: _x6 1x10 }
    alert_rule_test:
      - { alertname: FleetgateRunStuck, eval_time: 9m }
      - alertname: FleetgateRunStuck
        eval_time: 11m
        exp_alerts:
          - exp_labels: { namespace: shop, name: web-1, severity: warning }
            exp_annotations:
              summary: A cluster of this run does not finish. fleetgate status says which, and why.
  - interval: 1m
    input_series:
      - { series: 'fleetgate_run_needs_attention{name="web-1",state="Failed"}', values: 1x10 }
      - { series: 'fleetgate_run_needs_attention{name="db-1",state="Held"}', values: 1x10 }
    alert_rule_test:
      - { alertname: FleetgateRunFailed, eval_time: 4m }
      - alertname: FleetgateRunFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: { name: web-1, severity: warning }
            exp_annotations:
              summary: This run has failed, and its placement has no newer one. fleetgate status says what to do.
  # The time that a run waits for an approval and the time that it is held add up.
  - interval: 1m
    input_series:
      - { series: 'fleetgate_run_needs_attention{name="web-1",state="AwaitingApproval"}', values: 1x120 stale }
      - { series: 'fleetgate_run_needs_attention{name="web-1",state="Held"}', values: _x121 1x130 }
    alert_rule_test:
      - { alertname: FleetgateRunWaitsTooLong, eval_time: 3h59m }
      - alertname: FleetgateRunWaitsTooLong
        eval_time: 4h1m
        exp_alerts:
          - exp_labels: { name: web-1, severity: warning }
            exp_annotations:
              summary: This run has waited four hours for an approval, a check or a policy. fleetgate status says which.
  # The leader changes after half an hour, and the other placement's fault is soon reverted.
  - interval: 1m
    input_series:
      - { series: 'fleetgate_change_refused{pod="a",name="web"}', values: 1x30 stale }
      - { series: 'fleetgate_change_refused{pod="b",name="web"}', values: _x32 1x40 }
      - { series: 'fleetgate_change_refused{pod="a",name="db"}', values: 1x20 stale }
    alert_rule_test:
      - { alertname: FleetgateChangeRefused, eval_time: 59m }
      - alertname: FleetgateChangeRefused
        eval_time: 61m
        exp_alerts:
          - exp_labels: { name: web, severity: warning }
            exp_annotations:
              summary: This placement has had a change for an hour that cannot be released. fleetgate status says why.
  # The source has failed once, and the sink keeps failing.
  - interval: 1m
    input_series:
      - { series: 'fleetgate_endpoint_up{kind="source",name="metrics"}', values: 1 0 1x20 }
      - { series: 'fleetgate_endpoint_up{kind="sink",name="chat"}', values: 0x20 }
    alert_rule_test:
      - { alertname: FleetgateEndpointFailing, eval_time: 9m }
      - alertname: FleetgateEndpointFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: { kind: sink, name: chat, severity: warning }
            exp_annotations:
              summary: A metric source or notification sink keeps failing. fleetgate doctor says how.
  - interval: 1m
    input_series:
      - { series: 'fleetgate_endpoints_file_faulty{pod="a"}', values: 0x5 1x10 }
    alert_rule_test:
      - { alertname: FleetgateEndpointsFileFaulty, eval_time: 8m }
      - alertname: FleetgateEndpointsFileFaulty
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The endpoints file has a fault. The last good one is in use, but a new replica cannot start.
