image:
  # A packaged chart names its release's image. In a clone, build the Dockerfile and name yours here.
  repository: fleetgate
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2

# Deny nothing, change nothing, fail open, and report what would have been refused.
observe: false

# For while a hub is being restored: hold every new run, accept bound bindings, and pause the loops.
restoring: false

# [staged] drives update runs. The hub agent then needs --enable-staged-update-run-apis=false.
# [rolling] rolls out External placements that have the annotation fleetgate.dev/rolling-update.
loops: []

endpoints:
  # A Secret whose key endpoints.yaml names metric sources and notification sinks. Its other keys can hold the
  # files that this one names. With it, fleetgate may write the status of approval requests in guard mode too.
  secretName: ""

# Lets fleetgate create runs, to roll back where a policy asks for that. Needs the staged loop.
autoRollback: false

# Lets fleetgate release each change of a placement that has the annotation fleetgate.dev/auto-release, and delete old
# runs. It may then list and watch every object on the hub, Secrets included.
autoRelease: false

# Rule levels, such as {run-not-started: "off"}. Quote "off": YAML reads it as false.
rules: {}

# Whose writes are not validated. The hub agent should be among them.
trustedUsers: []
trustedGroups:
  - system:serviceaccounts:fleet-system

tls:
  # Empty: fleetgate makes and rotates its own CA. Otherwise a Secret with tls.crt and tls.key.
  secretName: ""
  # The cert-manager Certificate behind that Secret, whose CA cert-manager injects.
  # Empty: fleetgate publishes the Secret's ca.crt itself.
  certManagerCertificate: ""
  # A ConfigMap with ca.crt. Only clients with a certificate from that CA are then served.
  clientCAConfigMap: ""

logFormat: json

# How long a replica goes on serving after SIGTERM.
shutdownDelaySeconds: 10

# Lets every signed-in user read the leader's Lease, from which commands learn the mode and the rule levels.
shareSettings: true

# More flags for `fleetgate serve`, such as --stuck-after=10m. Flags that the values above set must be
# set there, because the webhook rules and RBAC follow them.
extraArgs: []

# More variables for the container, such as {name: HTTPS_PROXY, value: ...} for calls to sources and sinks.
extraEnv: []

# For a proxy that signs calls to a source, and for workload identity. examples/sources has both.
extraContainers: []
extraVolumes: []
extraVolumeMounts: []
serviceAccount:
  annotations: {}

service:
  port: 443

resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 1Gi

networkPolicy:
  enabled: true
  # NetworkPolicy peers. Empty allows everyone, because no selector names the API server on every cluster.
  # On AKS and GKE its calls come from the konnectivity pods in kube-system, not from its own addresses.
  webhookFrom: []
  metricsFrom: []

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# For `helm template`. With `helm install`, use --create-namespace.
createNamespace: false

priorityClassName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
