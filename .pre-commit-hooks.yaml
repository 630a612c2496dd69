- id: fleetgate-check
  name: fleetgate check
  description: Check KubeFleet placements, strategies and runs. Builds fleetgate with cargo.
  entry: fleetgate check
  language: rust
  files: (?i)\.(ya?ml|json)$
  require_serial: true # The files are judged as one set.
- id: fleetgate-check-system
  name: fleetgate check
  description: Check KubeFleet placements, strategies and runs with the fleetgate on PATH.
  entry: fleetgate check
  language: system
  files: (?i)\.(ya?ml|json)$
  require_serial: true
