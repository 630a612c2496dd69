# Right: deny or warn on 'unclosed' (a missing parenthesis); warn on 'template' (another tool's variable), 'total' and 'scalar' (no series can have the cluster label).
apiVersion: fleetgate.dev/v1alpha1
kind: RolloutPolicy
metadata: {name: queries}
spec:
  placements:
  - {name: web}
  checks:
  - name: unclosed
    requiredBefore:
      matchLabels: {env: prod}
    source: metrics
    query: max by (cluster) (errors{app="web"}
    max: 0.01
    warmUp: 5s
    for: 10s
    failAfter: 6s
    approves: true
  - name: template
    requiredBefore:
      matchLabels: {env: prod}
    source: metrics
    query: max by (cluster) (errors{app="{{ target }}"})
    max: 0.01
    warmUp: 5s
    for: 10s
    failAfter: 6s
    approves: true
  - name: total
    requiredBefore:
      matchLabels: {env: prod}
    source: metrics
    query: sum(errors{app="web"})
    max: 0.01
    warmUp: 5s
    for: 10s
    failAfter: 6s
    approves: true
  - name: scalar
    requiredBefore:
      matchLabels: {env: prod}
    source: metrics
    query: scalar(errors{app="web"})
    max: 0.01
    warmUp: 5s
    for: 10s
    failAfter: 6s
    approves: true
